"""The healthy model's mean and variance for each signal, and a row's residuals from them.

Each relation comes twice. The steady one does not read its own signal's past, so an offset stays
in view. The dynamic one does, so its error, the innovation, shows jumps and noise.
"""

from typing import NamedTuple

import numpy as np

from faultwise.arrays import Floats, Ints, Record, Records
from faultwise.compiled import strict
from faultwise.diagnoser.healthy.context import PLACE, Context, locate
from faultwise.diagnoser.healthy.inputs import Inputs, Recipe, derive
from faultwise.diagnoser.healthy.regressions import (
    CELLS,
    Regressions,
    Window,
    expect,
    fresh_window,
    impute_expected,
    shift_window,
)
from faultwise.indicators.online import STACK_SIZE

_LARGEST = 1e8  # scales
USUAL_VOLATILITY = 0.533
"""The mean of log(1 + e * e) for a standard normal e."""

RELATION = np.dtype(
    [
        ("run_variance", "f8"),  # of a run's baseline, in squared scales
        ("long_variance", "f8"),  # n times that of the mean of n rows
        ("low", "f8"),  # the range of the signal in which the relation was learnt
        ("high", "f8"),
    ]
)
# What a mode and a phase add to a relation: a mean in scales, and factors on the two precisions.
LOCAL = np.dtype([("mean", "f8"), ("steady", "f8"), ("dynamic", "f8")])
RESIDUAL = np.dtype(
    [
        ("expected", "f8"),
        ("deviation", "f8"),  # from that, in scales
        ("weight", "f8"),  # the share of its variance that is not due to missing readings
        ("reliability", "f8"),  # 1, or less where the relation is loose or was never tried
        ("precision", "f8"),  # one over its variance, with every cause of that
        ("innovation", "f8"),  # in scales
        ("innovation_weight", "f8"),
        ("baseline", "f8"),
        ("baseline_variance", "f8"),
    ]
)


class Healthy(NamedTuple):
    """Relation r of set g is equation g * relations + r, and its channel is the same in each."""

    recipe: Recipe
    context: Context
    channels: Records
    """Sets x inputs."""
    steady: Regressions
    dynamic: Regressions
    noise: Regressions
    """The log of each steady relation's variance, over its usual one."""
    traits: Records
    """Sets x relations."""
    local: Records
    """Modes x cells x relations."""


class Observer(NamedTuple):
    """What the healthy model carries from row to row, and what it made of the last."""

    recent: Floats
    place: Records
    age: Ints
    """Periods since the run began."""
    inputs: Floats
    """Less the means of the mode and the phase."""
    window: Window
    residuals: Records
    stack: Floats

    @classmethod
    def of(cls, inputs: Inputs) -> "Observer":
        return cls(
            np.zeros((inputs.depth, len(inputs.layout.signals))),
            np.zeros(1, PLACE),
            np.zeros(1, np.int64),
            np.zeros(len(inputs)),
            fresh_window(len(inputs)),
            np.zeros(inputs.plain_count, RESIDUAL),
            np.zeros(STACK_SIZE * bool(inputs.laws)),
        )


@strict.subkernel
def observe(
    healthy: Healthy, settings: Record, observer: Observer, row: Floats, elapsed: int
) -> None:
    """Take in a row that comes `elapsed` periods after the last, or starts a run if that is 0."""
    recent, places, age, inputs, window, residuals, stack = observer
    values, uncertainty, absence = window
    steady, steady_terms = healthy.steady
    dynamic, dynamic_terms = healthy.dynamic
    noise, noise_terms = healthy.noise
    derive(healthy.recipe, row, elapsed, recent, stack, inputs)
    locate(healthy.context, places[0], inputs, elapsed)
    group = healthy.context.modes.groups[places[0].mode]
    channels, traits = healthy.channels[group], healthy.traits[group]
    local = healthy.local[places[0].mode, places[0].cell]
    shift_window(channels, window, inputs, elapsed)
    age[0] = age[0] + elapsed if elapsed else 0
    for which in range(len(residuals)):
        equation = group * len(residuals) + which
        residual, channel = residuals[which], steady[equation].channel
        scale, present = steady[equation].scale, not absence[channel]
        if not elapsed:
            residual.baseline, residual.baseline_variance = 0.0, traits[which].run_variance
        expected, share = expect(steady, steady_terms, equation, values, uncertainty)
        expected += (residual.baseline + local[which].mean) * scale
        if not present:
            impute_expected(channels, window, channel, expected, scale**2, share)
        reading = values[channel * CELLS]
        error = _bounded((reading - expected) / scale)
        residual.expected, residual.weight = expected, share * present
        residual.deviation = error * np.sqrt(local[which].steady / (1 + residual.baseline_variance))
        if residual.baseline_variance and age[0] < settings.baseline_span:
            _learn_baseline(residual, traits[which], error, settings)

        low, high = traits[which].low, traits[which].high
        excess = max(min(reading, expected) - high, low - max(reading, expected), 0.0) * present
        log_variance, _ = expect(noise, noise_terms, equation, values, uncertainty)
        variance = np.exp(min(log_variance, 50.0)) if log_variance > 0.0 else 1.0
        variance += (settings.extrapolation_error * excess / scale) ** 2
        residual.reliability = 1.0 / variance
        residual.precision = residual.weight * residual.reliability

        expected, share = expect(dynamic, dynamic_terms, equation, values, uncertainty)
        residual.innovation = _bounded((reading - expected) / dynamic[equation].scale)
        if local[which].dynamic != 1.0:
            residual.innovation *= np.sqrt(local[which].dynamic)
        residual.innovation_weight = share * present


@strict.inlined
def _bounded(error: float) -> float:
    """So that squares fit in single precision, and no NaN gets into a running mean."""
    return min(max(error, -_LARGEST), _LARGEST) if error == error else 0.0


@strict.inlined
def _learn_baseline(residual: Record, traits: Record, error: float, settings: Record) -> None:
    """A Kalman update of a constant, with outliers left out."""
    if abs(residual.deviation) < settings.outlier:
        prior = residual.weight * residual.baseline_variance
        gain = prior / (prior + traits.long_variance)
        residual.baseline += gain * error
        # A run's first rows may be a start-up, so its baseline settles no faster than this.
        residual.baseline_variance *= max(1.0 - gain, settings.baseline_settling)


class Trace(NamedTuple):
    """Rows x relations; NaN where a residual rests mostly on imputed values."""

    deviation: Floats
    innovation: Floats


def trace_of(
    healthy: Healthy, settings: Records, inputs: Inputs, values: Floats, elapsed: Ints
) -> Trace:
    trace = Trace(*np.empty((2, len(values), inputs.plain_count), np.float32))
    _trace(healthy, settings, Observer.of(inputs), values, elapsed, trace)
    return trace


@strict.lean_kernel
def _trace(
    healthy: Healthy,
    settings: Records,
    observer: Observer,
    values: Floats,
    elapsed: Ints,
    trace: Trace,
) -> None:
    residuals = observer.residuals
    for row in range(len(values)):
        observe(healthy, settings[0], observer, values[row], elapsed[row])
        for which in range(len(residuals)):
            residual = residuals[which]
            trace.deviation[row, which] = residual.deviation if residual.weight > 0.5 else np.nan
            known = residual.innovation_weight > 0.5
            trace.innovation[row, which] = residual.innovation if known else np.nan
