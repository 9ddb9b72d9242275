"""From labelled rows to a tree that can be read, by the default method or a published one."""

from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from faultwise.errors import FaultwiseError, suggestion
from faultwise.indicators.expressions.expression import difference, signal
from faultwise.indicators.genetic.published import PublishedSplitter
from faultwise.indicators.genetic.search import Evolution
from faultwise.indicators.trees.automatic import AutomaticGrower
from faultwise.indicators.trees.calibration import HeldOut, cautious_tree
from faultwise.indicators.trees.candidates import Inventor
from faultwise.indicators.trees.inputs import Labelled
from faultwise.indicators.trees.training import Training
from faultwise.indicators.trees.tree import Answers, grow
from faultwise.indicators.trees.verdicts import Tree
from faultwise.indicators.trees.wording import Reading, signature_matrix
from faultwise.progress import Progress

METHODS = ("auto", "dt4x", "dt4x+")
MOST_SIGNALS = 1000
MOST_CLASSES = 200
_PAPER_BUDGET = (5000, 50, 4)  # population, generations, and generations without gain
_AUTO_BUDGET = (1000, 25, 5)
_WHOLE = {"population": (2, 10**6), "generations": (1, 10**5), "max_depth": (1, 100)}


@dataclass(frozen=True)
class Settings:
    """The parameters of `IndicatorTree`, checked."""

    method: str = "auto"
    false_alarms: float = 0.01
    dynamic: bool | None = None
    epsilon: float = 0.01
    population: int | None = None
    generations: int | None = None
    max_depth: int = 30
    seed: int = 0

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise FaultwiseError(f"no method {self.method!r}; {suggestion(self.method, METHODS)}")
        if self.dynamic not in (None, True, False):
            raise FaultwiseError(f"dynamic must be True, False or None, not {self.dynamic!r}")
        if not (isinstance(self.false_alarms, Real) and 0 < float(self.false_alarms) <= 1):
            raise FaultwiseError(
                "false alarms must be a share above 0 and up to 1, such as 0.01, "
                f"not {self.false_alarms!r}"
            )
        if not (isinstance(self.epsilon, Real) and 0 < float(self.epsilon) < np.inf):
            raise FaultwiseError(f"epsilon must be a number above 0, not {self.epsilon!r}")
        for name, (least, most) in _WHOLE.items():
            value = getattr(self, name)
            left_open = value is None and name != "max_depth"
            if not (left_open or (isinstance(value, Integral) and least <= int(value) <= most)):
                raise FaultwiseError(
                    f"{name} must be a whole number from {least} to {most:,}, not {value!r}"
                )


def learn_tree(data: Labelled, settings: Settings, progress: Progress) -> Reading:
    for count, most, noun in (
        (len(data.columns), MOST_SIGNALS, "signals"),
        (len(data.classes), MOST_CLASSES, "labels"),
    ):
        if count > most:
            raise FaultwiseError(f"{count:,} {noun} are over the limit of {most:,}; leave some out")
    training = Training.of(
        data.series, data.labels, len(data.classes), data.nominal, settings.dynamic
    )
    answers = Answers(data.series)
    progress("finding relations on healthy rows", 0.0)
    with np.errstate(all="ignore"):
        if settings.method == "auto":
            tree, held_out = _automatic(training, settings, answers, progress)
        else:
            tree, held_out = _published(training, settings, answers, progress), None
    progress("no indicator splits any leaf further", 1.0)
    return Reading(
        tree=tree,
        columns=data.columns,
        labels=tuple(map(str, data.classes)),
        nominal=data.nominal,
        dynamic=training.dynamic,
        signatures=signature_matrix(tree.root, training, answers),
        held_out=held_out,
    )


def _automatic(
    training: Training, settings: Settings, answers: Answers, progress: Progress
) -> tuple[Tree, HeldOut | None]:
    inventor = Inventor(training, _evolution(training, settings, _AUTO_BUDGET))
    grower = AutomaticGrower(inventor.pool, training, answers, settings.max_depth)
    # Indicators are invented in this first growth. Later ones only choose among them.
    grower(1.0, inventor, lambda stage, share: progress(stage, 0.8 * share))
    progress("trying the tree on held-out episodes", 0.8)
    return cautious_tree(grower, float(settings.false_alarms))


def _published(
    training: Training, settings: Settings, answers: Answers, progress: Progress
) -> Tree:
    evolution = _evolution(training, settings, _PAPER_BUDGET)
    plus = settings.method == "dt4x+"
    splitter = PublishedSplitter(training, evolution, float(settings.epsilon), plus, answers)
    return Tree(
        grow(training, splitter, settings.max_depth, answers, progress), training.weights(1)
    )


def _evolution(training: Training, settings: Settings, budget: tuple[int, int, int]) -> Evolution:
    leaves = (signal, difference) if training.dynamic else (signal,)
    return Evolution(
        series=training.series,
        terminals=[leaf(index) for leaf in leaves for index in range(len(training.series.columns))],
        random=np.random.default_rng(settings.seed),
        population=int(settings.population or budget[0]),
        generations=int(settings.generations or budget[1]),
        patience=budget[2],
    )
