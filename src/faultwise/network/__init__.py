"""Static and dynamic networks, component templates and file formats."""

from faultwise.logs.cells.states import MISSING
from faultwise.network.components import System
from faultwise.network.evidence import EncodedTable, Encoder, Evidence
from faultwise.network.feeds import annotate
from faultwise.network.formats import SUFFIXES, read_network, write_network
from faultwise.network.model import DynamicNetwork, Network, NetworkWarning, Node, check_table_size
from faultwise.network.slices import fold, prune, unroll

__all__ = [
    "MISSING",
    "SUFFIXES",
    "DynamicNetwork",
    "EncodedTable",
    "Encoder",
    "Evidence",
    "Network",
    "NetworkWarning",
    "Node",
    "System",
    "annotate",
    "check_table_size",
    "fold",
    "prune",
    "read_network",
    "unroll",
    "write_network",
]
