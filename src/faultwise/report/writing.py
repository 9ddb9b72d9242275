"""Writing the page that a result calls for."""

from faultwise.diagnoser import Diagnosed, Evaluation
from faultwise.diagnoser.cases.backtest import Backtest
from faultwise.errors import FaultwiseError
from faultwise.files import PathLike, check_output
from faultwise.report.asset import Membership, asset_page
from faultwise.report.backtest import backtest_page
from faultwise.report.page import save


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
        save(backtest_page(found, title), path)
    elif isinstance(found, Evaluation):
        save(asset_page(found.diagnosis, title, evaluation=found), path)
    else:
        save(asset_page(found, title), path)


def write_member_report(found: Diagnosed, path: PathLike, asset: str, fleet_page: str) -> None:
    """The page of a fleet's asset, which `write_fleet_report` reads and links to."""
    save(asset_page(found, asset, membership=Membership(asset, fleet_page)), path)
