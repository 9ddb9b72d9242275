"""The learned diagnoser: fit, calibrate, explain, evaluate, save and load."""

from typing import TYPE_CHECKING

from faultwise.diagnoser.diagnosed import Diagnosed
from faultwise.diagnoser.episodes import NOT_ASSESSED, Episode
from faultwise.diagnoser.estimator import Diagnoser, load
from faultwise.diagnoser.evaluation import Evaluation, Score, evaluate
from faultwise.diagnoser.results.diagnosis import Diagnosis
from faultwise.diagnoser.results.equations import Equation
from faultwise.lazy import lazy_names

if TYPE_CHECKING:
    from faultwise.diagnoser.engineered import NetworkDiagnosis, examine_network

__getattr__ = lazy_names(
    __name__, dict.fromkeys(("NetworkDiagnosis", "examine_network"), "engineered")
)
__all__ = [
    "NOT_ASSESSED",
    "Diagnosed",
    "Diagnoser",
    "Diagnosis",
    "Episode",
    "Equation",
    "Evaluation",
    "NetworkDiagnosis",
    "Score",
    "evaluate",
    "examine_network",
    "load",
]
