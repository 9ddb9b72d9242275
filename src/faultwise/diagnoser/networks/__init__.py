"""A fitted model as a dynamic network, and an engineered network fitted to logs."""

from typing import TYPE_CHECKING

from faultwise.diagnoser.fitted import Fitted
from faultwise.errors import FaultwiseError
from faultwise.lazy import lazy_names

if TYPE_CHECKING:
    from faultwise.diagnoser.networks.conversion import network_of
    from faultwise.diagnoser.networks.fitting import opened, with_network

__all__ = ["described", "network_of", "opened", "refuse_if_held", "with_network"]

# Most models have no network, and need none of its code.
__getattr__ = lazy_names(
    __name__, {"network_of": "conversion", "opened": "fitting", "with_network": "fitting"}
)


def described(fitted: Fitted) -> list[str]:
    return fitted.network.later.description.splitlines() if fitted.network else []


def refuse_if_held(fitted: Fitted | None, action: str) -> None:
    """A model keeps its network as it was fitted, and not the engineer's, which is the prior."""
    if fitted and fitted.network:
        raise FaultwiseError(f"{action}: that model's network would be lost; fit with --network")
