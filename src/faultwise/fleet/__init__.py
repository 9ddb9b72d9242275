"""Many assets at once, on the local cores or on a Dask cluster."""

from typing import TYPE_CHECKING

from faultwise.lazy import lazy_names

if TYPE_CHECKING:
    from faultwise.fleet.backtesting import backtest as backtest
    from faultwise.fleet.operations import diagnose_fleet as diagnose_fleet
    from faultwise.fleet.operations import fit_fleet as fit_fleet
    from faultwise.fleet.operations import update_fleet as update_fleet
    from faultwise.fleet.outcomes import Summary as Summary

# `watch` and `diagnose` on one asset use only `models` and `assets`.
_HOMES = {
    "Summary": "outcomes",
    "backtest": "backtesting",
    "diagnose_fleet": "operations",
    "fit_fleet": "operations",
    "update_fleet": "operations",
}
__all__ = list(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)
