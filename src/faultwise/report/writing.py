"""The page for each kind of result."""

import polars as pl

from faultwise.diagnoser import Diagnosed, Evaluation
from faultwise.diagnoser.cases.backtest import Backtest
from faultwise.errors import FaultwiseError
from faultwise.files import PathLike, check_output
from faultwise.report import page
from faultwise.report.asset import Membership, asset_page
from faultwise.report.axis import axis_over
from faultwise.report.cases import in_seconds

_MARGIN = 0.02  # of the axis, so that no mark lies on its edge


def write_report(
    found: Diagnosed | Evaluation | Backtest, path: PathLike, *, title: str = ""
) -> None:
    """Write what `examine`, `examine_network`, `evaluate` or `backtest` gave, as one HTML file."""
    if not isinstance(found, Diagnosed | Evaluation | Backtest):
        raise FaultwiseError(
            "a report shows what `backtest`, `examine` or `evaluate` gives, "
            f"not a {type(found).__name__}"
        )
    check_output(path)
    if isinstance(found, Backtest):
        page.save(_backtest_page(found, title), path)
    elif isinstance(found, Evaluation):
        page.save(asset_page(found.diagnosis, title, evaluation=found), path)
    else:
        page.save(asset_page(found, title), path)


def write_member_report(found: Diagnosed, path: PathLike, asset: str, fleet_page: str) -> None:
    """The page of a fleet's asset, which `write_fleet_report` reads and links to."""
    page.save(asset_page(found, asset, membership=Membership(asset, fleet_page)), path)


def _backtest_page(result: Backtest, title: str) -> bytes:
    failures, needless = in_seconds(result.failures), in_seconds(result.needless)
    warnings = (failures["time"] - failures["warning"]).drop_nulls()
    times = [*failures["time"], *warnings, *needless["first"], *needless["last"]]
    kind, margin = result.failures["time"].dtype, _MARGIN * (max(times) - min(times))
    axis = axis_over([min(times) - margin, max(times) + margin], kind == pl.Datetime)
    data = {
        "axis": axis._replace(zone=getattr(kind, "time_zone", None)),
        "failures": failures.to_dicts(),
        "needless": needless.to_dicts(),
    }
    return page.render("backtest", data, title=title, result=result)
