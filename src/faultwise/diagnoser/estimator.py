"""The diagnoser as users call it."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, SupportsFloat

import polars as pl

from faultwise.compiled import compiling_ahead
from faultwise.diagnoser import networks
from faultwise.diagnoser.diagnosed import Diagnosed
from faultwise.diagnoser.episodes import Timed
from faultwise.diagnoser.evaluation import Evaluation, evaluate
from faultwise.diagnoser.fitted import MOST_FALSE_ALARMS, Fitted
from faultwise.diagnoser.following import Follower
from faultwise.diagnoser.knowledge.background import Arcs, Background
from faultwise.diagnoser.knowledge.rules import Rules
from faultwise.diagnoser.precompile import compile_step
from faultwise.diagnoser.results.diagnosis import Diagnosis
from faultwise.diagnoser.results.equations import Equation, draw_model, equations_of, signatures_of
from faultwise.diagnoser.results.overview import draft_sheet, overview_lines
from faultwise.diagnoser.results.wording import Wording
from faultwise.diagnoser.stepping import follow
from faultwise.diagnoser.storage import file as storage
from faultwise.errors import FaultwiseError, LogWarning
from faultwise.files import PathLike, rows_beside
from faultwise.logs import LogOptions, SampleReader, Table, read_log_as
from faultwise.logs import like as like_table
from faultwise.logs.timing.durations import Duration
from faultwise.progress import Progress, silent

if TYPE_CHECKING:
    from faultwise.diagnoser.cases.verdicts import Verdict
    from faultwise.diagnoser.networks.fitting import Engineered
    from faultwise.drawing import Svg
    from faultwise.filtering.model import CompiledNetwork
    from faultwise.network import DynamicNetwork
    from faultwise.ontology import Description, Ontology

Logs = Table | Sequence[Table]


class Diagnoser:
    """Learns a plant from its logs, then says which fault is present, how surely and why.

    `normal` is the label of healthy rows, and `false_alarms` the share of those that may be given
    any other diagnosis. The `options` of each method are the fields of `LogOptions`.
    """

    def __init__(
        self, normal: str | float | None = None, *, false_alarms: float = 0.01, seed: int = 0
    ) -> None:
        if not (isinstance(false_alarms, SupportsFloat) and 0 < false_alarms <= MOST_FALSE_ALARMS):
            raise FaultwiseError(
                f"false alarms must be a share above 0 and up to {MOST_FALSE_ALARMS}, "
                f"such as 0.01, not {false_alarms!r}"
            )
        if not (isinstance(seed, int | Integral) and seed >= 0):
            raise FaultwiseError(f"the seed must be a whole number, 0 or more, not {seed!r}")
        self.normal, self.false_alarms, self.seed = normal, float(false_alarms), int(seed)
        self._fitted: Fitted | None = None

    def fit(
        self,
        logs: Logs,
        label: str | None = None,
        *,
        signals: Table | None = None,
        when: str | None = None,
        settle: Duration | None = None,
        rules: Rules | None = None,
        arcs: Arcs | None = None,
        ontology: "Description | Ontology | PathLike | Iterable[PathLike] | None" = None,
        bind: PathLike | Mapping[str, str] | None = None,
        like: "Diagnoser | PathLike | None" = None,
        network: "Engineered | None" = None,
        keep_all: bool = False,
        background: Background | None = None,
        progress: Progress = silent,
        **options: Any,
    ) -> "Diagnoser":
        """Without `label` or `events`, all rows are taken as healthy."""
        from faultwise.diagnoser.fitting import fit
        from faultwise.diagnoser.preparing import described, task_of
        from faultwise.diagnoser.upkeep.sisters import task_like

        for setting in options.keys() & {"false_alarms", "seed"}:
            raise FaultwiseError(f"{setting} belongs to the model; write Diagnoser({setting}=...)")
        chosen = LogOptions.of({"label": label, "normal": self.normal} | options)
        known = (background or Background()).given(signals, when, settle, rules, arcs, chosen)
        description, settings = described(ontology, bind), (self.false_alarms, self.seed)
        engineered = None if network is None else networks.opened(network)
        if like is not None and (description or known != Background()):
            raise FaultwiseError(
                "--like takes what is known from that model; give it there instead"
            )
        with compiling_ahead(follow, compile_step):
            if like is None:
                task = task_of(logs, chosen, known, description, settings, keep_all)
            else:
                sisters = (like if isinstance(like, Diagnoser) else load(like)).fitted
                networks.refuse_if_held(None if engineered else sisters, "--like")
                task = task_like(sisters, read_log_as(sisters.layout, logs, chosen), *settings)
            fitted = fit(task, progress)
        if engineered:
            fitted = networks.with_network(fitted, engineered, task.history, progress)
        return self._holding(fitted)

    def update(
        self,
        logs: Logs,
        cases: "Table | Sequence[Verdict] | None" = None,
        *,
        progress: Progress = silent,
        **options: Any,
    ) -> "Diagnoser":
        """A new model, refitted on these logs too, by the verdicts in their table of `cases`."""
        from faultwise.diagnoser.cases.verdicts import read_verdicts
        from faultwise.diagnoser.upkeep.updating import update

        fitted = self.fitted
        networks.refuse_if_held(fitted, "update")
        log = read_log_as(fitted.layout, logs, chosen := LogOptions.of(options))
        if cases is None or isinstance(cases, list | tuple):
            verdicts = list(cases or ())
        else:
            verdicts = read_verdicts(cases, chosen, [name for name, _, _ in Timed(log).assets])
        new = Diagnoser(self.normal, false_alarms=self.false_alarms, seed=self.seed)
        return new._holding(update(fitted, log, verdicts, progress))

    def _holding(self, fitted: Fitted) -> "Diagnoser":
        self._fitted = fitted
        self.__dict__.pop("_readers", None)
        self.__dict__.pop("_compiled", None)
        return self

    @property
    def fitted(self) -> Fitted:
        if self._fitted is None:
            raise FaultwiseError("this diagnoser has not been fitted; call fit, or load a model")
        return self._fitted

    @cached_property
    def _readers(self) -> tuple[Wording, SampleReader]:
        return Wording(self.fitted), SampleReader(self.fitted.layout)

    @cached_property
    def _compiled(self) -> "CompiledNetwork | None":
        if self.fitted.network is None:
            return None
        from faultwise.filtering.model import compiled

        return compiled(self.fitted.network)

    def network(self) -> "DynamicNetwork":
        """The one that `fit` was given, as fitted, or else the model itself as a network."""
        return self.fitted.network or networks.network_of(self.fitted)

    def diagnose(self, logs: Logs, *, probabilities: bool = False, **options: Any) -> Any:
        """One row per input row. `probabilities` adds a column "P(name)" for every fault."""
        found = self.examine(logs, probabilities=probabilities, **options)
        return like_table(logs, _flagged(found).table())

    def examine(
        self,
        logs: Logs,
        *,
        probabilities: bool = False,
        expected: bool = False,
        progress: Progress = silent,
        **options: Any,
    ) -> Diagnosed:
        """As `diagnose`, with the log as it was read, the episodes and what was expected."""
        fitted = self.fitted
        if self._compiled:
            from faultwise.diagnoser.engineered import examine_network

            options |= {"probabilities": probabilities, "progress": progress}
            return examine_network(self._compiled, logs, **options)
        log = read_log_as(fitted.layout, logs, LogOptions.of(options))
        return Diagnosis.of(fitted, log, probabilities, expected, progress, self._readers[0])

    def evaluate(self, logs: Logs, **options: Any) -> Evaluation:
        """Compare the diagnoses with the labels in the logs, or with `events`."""
        return evaluate(_flagged(self.examine(logs, **options)))

    def start_filter(self) -> Any:
        if self._compiled:
            from faultwise.filtering.monitor import NetworkFilter

            return NetworkFilter(self._compiled)
        return Follower(self.fitted, *self._readers, self.diagnose)

    def save(self, path: PathLike) -> None:
        storage.save(self.fitted, path)

    @property
    def equations(self) -> list[Equation]:
        """What explains each signal while the plant is healthy, causes first."""
        return equations_of(self.fitted)

    @property
    def signatures(self) -> dict[str, dict[str, str]]:
        """For each labelled fault, the relations that it moves: "+", "-", or "~" for unsteady."""
        return signatures_of(self.fitted)

    @property
    def caveats(self) -> tuple[str, ...]:
        """What the model cannot detect or tell apart."""
        return self.fitted.caveats

    def show(self) -> str:
        """What explains each signal, the smallest offsets that show, and what looks alike."""
        return "\n".join([*overview_lines(self.fitted), *networks.described(self.fitted)])

    def signals(self) -> pl.DataFrame:
        """A draft of the signals sheet, to correct and fit with."""
        return draft_sheet(self.fitted)

    def draw(self) -> "Svg":
        """A picture of which signals explain which, that a notebook shows and `save` writes."""
        return draw_model(self.fitted)

    def _repr_svg_(self) -> str | None:
        from faultwise.drawing import if_drawable

        return if_drawable(self.draw)

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if name not in ("_readers", "_compiled")
        }

    def __repr__(self) -> str:
        if self._fitted is None:
            return f"Diagnoser({self.normal!r}, false_alarms={self.false_alarms}, seed={self.seed})"
        return "\n".join([*self._fitted.summary, *self._fitted.caveats, *self._fitted.changes])


def _flagged(found: Diagnosed) -> Diagnosed:
    """Warn of what the command would print, for callers who get only the result."""
    for line in found.remarks:
        warnings.warn(line, LogWarning, stacklevel=3)
    return found


def load(path: PathLike, *, history: bool | PathLike = True) -> Diagnoser:
    """Open a model that `Diagnoser.save` or `faultwise fit` wrote. No code in it is run.

    Its `history` is the file of training rows beside it, which only refits and exports need.
    """
    rows = rows_beside(path) if history is True else Path(history) if history else None
    fitted = storage.load(path, rows)
    diagnoser = Diagnoser(fitted.labels[0], false_alarms=fitted.false_alarms, seed=fitted.seed)
    return diagnoser._holding(fitted)
