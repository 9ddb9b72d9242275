"""Many assets at once, on the local cores or on a Dask cluster."""

from faultwise.fleet.backtesting import backtest
from faultwise.fleet.calls import diagnose_fleet, fit_fleet
from faultwise.fleet.outcomes import Outcome, Standing, Summary

__all__ = ["Outcome", "Standing", "Summary", "backtest", "diagnose_fleet", "fit_fleet"]
