"""An engineer's network in a model file, where it is a GeNIe file."""

from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import ZipFile

if TYPE_CHECKING:
    from faultwise.network import DynamicNetwork

_MEMBER = "network.xdsl"


def network_members(network: "DynamicNetwork | None") -> dict[str, bytes]:
    if network is None:
        return {}
    from faultwise.network.formats import to_bytes

    return {_MEMBER: to_bytes(network, Path(_MEMBER))}


def read_stored_network(archive: ZipFile) -> "DynamicNetwork | None":
    if _MEMBER not in archive.namelist():
        return None
    from faultwise.filtering.engines.engine import Plant
    from faultwise.network.formats import from_bytes

    return Plant(from_bytes(archive.read(_MEMBER), Path(_MEMBER))).network
