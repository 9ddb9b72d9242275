"""What `fit` prints: what was learnt, how well it did on held-out rows, and what it cannot do."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np
from scipy.special import betaincinv

from faultwise.arrays import Ints
from faultwise.diagnoser.episodes import stretches
from faultwise.diagnoser.fitted import UNKNOWN
from faultwise.diagnoser.healthy.plan import Problem
from faultwise.diagnoser.healthy.regressions import CELLS
from faultwise.diagnoser.hypotheses.likelihood import CONSTANT
from faultwise.diagnoser.model import Model
from faultwise.diagnoser.training import Training
from faultwise.errors import counted, listing

_AMPLE_HEALTHY = 300
_MISTAKEN = 0.25
_BRIEF = 5  # an alarm needs about this many rows of evidence
_STRETCH, _STRETCHES_EACH, _FEWEST_STRETCHES = 200, 3, 12  # of rows whose alarms go together


def findings(problem: Problem, model: Model) -> Iterator[str]:
    inputs, healthy, names = problem.inputs, model.healthy, problem.inputs.layout.names
    equations, (cycle, modes) = healthy.steady.equations[: inputs.plain_count], healthy.context
    explained = np.count_nonzero(equations["last"] > equations["first"])
    count = len(equations) - inputs.rule_count
    yield f"Learnt: {explained} of {count} signals are explained by others"
    if given := list(compress(names, problem.priors.is_input)):
        yield f"Inputs: {listing(given, 20)}"
    for rule, equation in zip(problem.priors.laws, equations[inputs.rules], strict=True):
        yield f"Rule, to within {equation['scale']:.2g}: {rule.formula}"
    read = np.union1d(healthy.steady.terms["cell"], healthy.dynamic.terms["cell"]) // CELLS
    if nonlinear := dict.fromkeys(map(inputs.name, read[read >= inputs.plain_count])):
        yield f"Nonlinear relations for: {listing(nonlinear)}"
    if len(modes.groups) > 1:
        telling = dict.fromkeys(
            inputs.signal(at).name for at in np.flatnonzero(modes.sharpness[0]).tolist()
        )
        yield f"Operating modes: {len(modes.groups)}, told apart by {listing(telling)}"
    if len(cycle.profile) > 1:
        steps = (
            f"{counted(len(cycle.values), 'step')} by {inputs.signal(cycle.marker[0]).name}"
            if len(cycle.marker)
            else "each run"
        )
        yield f"A cycle of {len(cycle.profile):,} rows: {steps}"
    if len(inputs.angles):
        yield f"Taken as angles: {listing(names[at] for at in inputs.angles['signal'])}"
    for copy, original in enumerate(problem.copies.tolist()):
        if original >= 0:
            yield f"{inputs.name(copy)} repeats {inputs.name(original)}, so it explains nothing"
    settings = problem.plan.channels[
        np.flatnonzero(model.hypotheses.kinds == CONSTANT) - model.sizes[1] - 1
    ]
    if len(settings):
        yield f"Constant, so any change is a finding: {listing(map(inputs.name, settings), 20)}"


def performance(training: Training, out_of_fold: Ints, kept: float, asked: float) -> Iterator[str]:
    """`out_of_fold` is each row's diagnosis by a fit and thresholds from the other folds."""
    alarms, with_edges = (
        np.mean(out_of_fold[rows] > 0) for rows in (training.settled, training.healthy)
    )
    edges = f"; {with_edges:.1%} with the rows next to a fault" * bool(with_edges - alarms > 5e-4)
    line = f"On rows not seen: {alarms:.1%} false alarms ({100 * asked:g}% asked{edges})"
    if training.label_count > 1:
        right = [
            np.mean(out_of_fold[training.labels == n] == n) for n in range(1, training.label_count)
        ]
        line += f", and faults named on {np.mean(right):.0%} of their rows"
    yield line
    if alarms > asked:
        yield f"Thresholds were then raised, which leaves {kept:.1%} on those rows"
    # Jeffreys' 95% limit, for the number of stretches that the healthy rows are worth.
    count: float = max(
        _STRETCHES_EACH * training.occasion_counts[0],
        training.healthy.sum() / _STRETCH,
        _FEWEST_STRETCHES,
    )
    share = max(float(with_edges), asked)
    most = betaincinv(0.5 + count * share, 0.5 + count * (1 - share), 0.95)
    yield f"On new occasions, expect 0% to {np.ceil(100 * most):.0f}% false alarms"


def caveats_of(training: Training, labels: Sequence[str], out_of_fold: Ints) -> Iterator[str]:
    if (healthy := np.count_nonzero(training.healthy)) < _AMPLE_HEALTHY:
        yield (
            f"Only {healthy} healthy rows, so expect false alarms at any other load. "
            f"Give at least {_AMPLE_HEALTHY}, from the whole range of operation"
        )
    names, hidden = (*labels, UNKNOWN), []
    for label, name in enumerate(labels[1:], 1):
        given = np.clip(out_of_fold[training.labels == label], 0, len(labels))
        shares = np.bincount(given, minlength=len(names)) / len(given)
        if shares[0] >= 0.5:
            hidden.append(name)
        for rival in np.flatnonzero(shares[: len(labels)] >= _MISTAKEN):
            if rival not in (0, label):
                share = shares[rival]
                yield f"{name} cannot be told from {names[rival]} on {share:.0%} of its rows"
    if hidden:
        yield f"Cannot be told from health on most rows: {listing(hidden, 30)}"
    if brief := _too_brief(training, labels):
        yield (
            f"Too brief for an alarm, at under {_BRIEF} rows on end: {listing(brief)}. Keep rows "
            "in order of time or, if each row is a case of its own, use `faultwise indicators`"
        )
    once = [
        name
        for name, runs in zip(labels[1:], training.occasion_counts[1:], strict=True)
        if runs == 1
    ]
    if once:
        yield f"Seen only once, so not checked on another occasion: {listing(once)}"


def _too_brief(training: Training, labels: Sequence[str]) -> list[str]:
    """The faults with most of their rows in short stretches, as shuffling leaves them."""
    edges = stretches(training.labels, np.flatnonzero(training.elapsed == 0))
    lengths = np.diff(edges, append=len(training.labels))
    brief = np.repeat(lengths < _BRIEF, lengths)
    return [
        name for n, name in enumerate(labels[1:], 1) if brief[training.labels == n].mean() > 0.5
    ]
