"""From labelled rows to a fitted tree, by the default method or a published one."""

from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from faultwise.errors import FaultwiseError, suggestion
from faultwise.indicators.expressions.expression import difference, signal
from faultwise.indicators.genetic.search import GeneticSearch
from faultwise.indicators.trees.automatic import AutomaticGrower, cross_validated_tree
from faultwise.indicators.trees.candidates import Candidates
from faultwise.indicators.trees.dt4x import PublishedSplitter
from faultwise.indicators.trees.fitted import FittedTree, signature_matrix
from faultwise.indicators.trees.inputs import Labelled
from faultwise.indicators.trees.training import Training
from faultwise.indicators.trees.tree import Answers, Tree, grow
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


def learn_tree(data: Labelled, settings: Settings, progress: Progress) -> FittedTree:
    for count, most, noun in (
        (len(data.columns), MOST_SIGNALS, "signals"),
        (len(data.classes), MOST_CLASSES, "labels"),
    ):
        if count > most:
            raise FaultwiseError(f"{count:,} {noun} are over the limit of {most:,}; leave some out")
    training = Training.of(
        data.series, data.labels, len(data.classes), data.nominal, settings.dynamic
    )
    answers, equal = Answers(data.series), training.weights(1.0)
    progress("finding relations on healthy rows", 0.0)
    search = _genetic_search(training, settings)
    with np.errstate(all="ignore"):
        if settings.method == "auto":
            candidates = Candidates(training, search)
            grower = AutomaticGrower(candidates.pool, training, answers, settings.max_depth)
            # New indicators are proposed in this first growth. Later ones only choose among them.
            grower(equal, candidates, lambda stage, share: progress(stage, 0.8 * share))
            progress("trying the tree on held-out episodes", 0.8)
            tree, held_out = cross_validated_tree(grower, float(settings.false_alarms))
        else:
            epsilon, plus = float(settings.epsilon), settings.method == "dt4x+"
            splitter = PublishedSplitter(training, search, epsilon, plus, answers)
            root = grow(training, splitter, settings.max_depth, answers, progress)
            tree, held_out = Tree(root, equal), None
    progress("no indicator splits any leaf further", 1.0)
    return FittedTree(
        tree=tree,
        columns=data.columns,
        labels=tuple(map(str, data.classes)),
        nominal=data.nominal,
        dynamic=training.dynamic,
        signatures=signature_matrix(tree.root, training, answers),
        held_out=held_out,
    )


def _genetic_search(training: Training, settings: Settings) -> GeneticSearch:
    budget = _AUTO_BUDGET if settings.method == "auto" else _PAPER_BUDGET
    leaves = (signal, difference) if training.dynamic else (signal,)
    return GeneticSearch(
        series=training.series,
        terminals=[leaf(index) for leaf in leaves for index in range(len(training.series.columns))],
        random=np.random.default_rng(settings.seed),
        population=int(settings.population or budget[0]),
        generations=int(settings.generations or budget[1]),
        patience=budget[2],
    )
