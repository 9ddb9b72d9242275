"""The page of a backtest: warnings set against failures."""

import polars as pl

from faultwise.diagnoser.cases.backtest import Backtest
from faultwise.report import page
from faultwise.report.axis import axis_over
from faultwise.report.cases import in_seconds

_MARGIN = 0.02  # of the axis, so that no mark lies on its edge


def backtest_page(result: Backtest, title: str) -> bytes:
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
