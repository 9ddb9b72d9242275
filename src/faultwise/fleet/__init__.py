"""Many assets at once, on the local cores or on a Dask cluster."""

from faultwise.fleet.backtesting import backtest
from faultwise.fleet.findings import Standing
from faultwise.fleet.operations import diagnose_fleet, fit_fleet, update_fleet
from faultwise.fleet.outcomes import Outcome, Summary

__all__ = [
    "Outcome",
    "Standing",
    "Summary",
    "backtest",
    "diagnose_fleet",
    "fit_fleet",
    "update_fleet",
]
