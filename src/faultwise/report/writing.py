"""Writing the page that a result calls for."""

from faultwise.diagnoser import Diagnosed, Evaluation
from faultwise.errors import FaultwiseError
from faultwise.files import PathLike, check_output
from faultwise.report.asset import asset_page
from faultwise.report.page import save


def write_report(found: Diagnosed | Evaluation, path: PathLike, *, title: str = "") -> None:
    """Write what `examine`, `examine_network` or `evaluate` gave, as one HTML file."""
    if not isinstance(found, Diagnosed | Evaluation):
        raise FaultwiseError(
            f"a report shows what `examine` or `evaluate` gives, not a {type(found).__name__}"
        )
    check_output(path)
    if isinstance(found, Evaluation):
        save(asset_page(found.diagnosis, found, title, False), path)
    else:
        save(asset_page(found, None, title, False), path)
