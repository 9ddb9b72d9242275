"""A diagnosis, a fleet or a backtest as one HTML page that opens offline."""

from faultwise.report.fleet import Member, write_fleet_report
from faultwise.report.writing import write_member_report, write_report

__all__ = ["Member", "write_fleet_report", "write_member_report", "write_report"]
