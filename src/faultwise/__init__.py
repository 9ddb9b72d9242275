"""Explainable fault diagnosis from sensor logs and engineering knowledge."""

from typing import TYPE_CHECKING

from faultwise.lazy import lazy_names

if TYPE_CHECKING:
    from faultwise.circuit import compile as compile
    from faultwise.diagnoser import Diagnoser as Diagnoser
    from faultwise.diagnoser import load as load
    from faultwise.errors import FaultwiseError as FaultwiseError
    from faultwise.errors import LogWarning as LogWarning
    from faultwise.filtering import Monitor as Monitor
    from faultwise.fleet import backtest as backtest
    from faultwise.fleet import diagnose_fleet as diagnose_fleet
    from faultwise.fleet import fit_fleet as fit_fleet
    from faultwise.fleet import update_fleet as update_fleet
    from faultwise.indicators.estimator import IndicatorTree as IndicatorTree
    from faultwise.learning import learn_network as learn_network
    from faultwise.network import read_network as read_network
    from faultwise.network import write_network as write_network
    from faultwise.ontology import read_ontology as read_ontology
    from faultwise.report import write_report as write_report
    from faultwise.structure import Knowledge as Knowledge
    from faultwise.structure import learn_structure as learn_structure

_HOMES = {
    "Diagnoser": "diagnoser",
    "FaultwiseError": "errors",
    "IndicatorTree": "indicators.estimator",
    "Knowledge": "structure",
    "LogWarning": "errors",
    "Monitor": "filtering",
    "backtest": "fleet",
    "compile": "circuit",
    "diagnose_fleet": "fleet",
    "fit_fleet": "fleet",
    "learn_network": "learning",
    "learn_structure": "structure",
    "load": "diagnoser",
    "read_network": "network",
    "read_ontology": "ontology",
    "update_fleet": "fleet",
    "write_network": "network",
    "write_report": "report",
}
__all__ = list(_HOMES)
__getattr__ = lazy_names(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
