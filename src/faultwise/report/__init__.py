"""A diagnosis as one HTML page that opens offline."""

from faultwise.report.writing import write_report

__all__ = ["write_report"]
