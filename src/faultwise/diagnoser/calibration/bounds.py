"""How far each statistic may stray, from what it did on held-out rows."""

import numpy as np
from scipy.ndimage import minimum_filter1d
from scipy.special import stdtrit

from faultwise.arrays import Floats, Records
from faultwise.diagnoser.hypotheses.likelihood import DRIFT, ERRATIC, MODES, OFFSET, STUCK
from faultwise.diagnoser.model import Model

_MOST_ROWS = 8_000
_LAG = 16  # rows: twice the span of a level
STRETCHES, LONG_STRETCH = 8, 500
SEASON_MARGIN = 3.6
RUN_SHARE = 0.03  # of the variance between runs, that a change of setting may bring within one
LEAST_DRIFT = 4.0  # standard errors
WANDER, PLAIN_JUMP, LEAST_JUMP = 0.5, 40.0, 5.0  # of a drift's bound; standard errors
LEAST_UNREST, LEAST_HOLD = 1.6, 4.0
HOLD_MARGIN, JUMP_MARGIN, UNREST_MARGIN = 2.5, 1.2, 1.3
DENSE_MARGIN, LABEL_MARGIN = (1.0, 0.7, 1.0), 4.0
TRUST_Q, COMMON_Q, LASTING = 0.9, 0.7, 8


def level_weights(model: Model, signs: Records, group: int) -> Floats:
    """One over each level's variance on held-out healthy rows, where that is above the fitted one."""
    squares = (signs["weight"] * signs["level"] ** 2)[:: 1 + len(signs) // _MOST_ROWS]
    squares = np.minimum(squares, np.quantile(squares, TRUST_Q, axis=0))
    between = model.healthy.traits["run_variance"] / model.hypotheses.gauges["scale"] ** 2
    variances = np.maximum(squares.mean(axis=0), 1.0) + RUN_SHARE * between[group]
    # Where many relations strayed on new occasions, any may.
    return 1 / np.maximum(variances, np.quantile(variances, COMMON_Q))


def healthy_bounds(model: Model, statistics: Floats, seen: Floats, rate: float) -> Floats:
    """Faults x modes, for rows in order of time. Many statistics share the rate."""
    relations, unknown, faults = model.sizes
    thinning = 1 + len(statistics) // _MOST_ROWS
    statistics = statistics.copy()
    # A jump that does not last raises no alarm.
    statistics[:, unknown + 1 :, OFFSET] = minimum_filter1d(
        statistics[:, unknown + 1 :, OFFSET], LASTING, 0
    )
    statistics, lag = statistics[::thinning].astype(float), max(_LAG // thinning, 1)
    reached = _recurring(np.abs(statistics), rate / 5)
    bounds, sensors = (
        np.full((faults, len(MODES)), np.inf),
        slice(unknown + 1, unknown + 1 + relations),
    )

    shifts = np.clip(statistics[:, :, DRIFT], -reached[:, DRIFT], reached[:, DRIFT])
    spread = np.maximum(np.sqrt(np.mean(shifts**2, axis=0)), 0.5)
    likely = (
        -stdtrit(_swings(shifts, lag), min(2 * rate / np.sqrt(faults - unknown), 0.25)) * spread
    )
    wander = np.maximum(reached[:, DRIFT], likely)
    # Seasons and wear move a relation further than any stretch of the log has shown.
    means = [part.mean(axis=0) for part in np.array_split(shifts, min(STRETCHES, len(shifts)))]
    bounds[:, DRIFT] = np.maximum(
        wander + SEASON_MARGIN * np.sqrt(np.mean(np.square(means), axis=0)), LEAST_DRIFT
    )

    # A jump must pass those that held in health, and the sensor's wander unless it is very plain.
    level_error, kick_error = standard_errors(model)
    kick_error = kick_error / np.sqrt(model.hypotheses.gauges["weight"][0].max())
    least = np.clip(
        WANDER * wander[sensors] * level_error, LEAST_JUMP * kick_error, PLAIN_JUMP * kick_error
    )
    between = (
        model.healthy.traits["run_variance"][0]
        * model.healthy.steady.equations["scale"][:relations] ** 2
    )
    least = np.maximum(least, LEAST_DRIFT * np.sqrt(RUN_SHARE * between))
    bounds[sensors, OFFSET] = np.maximum(JUMP_MARGIN * reached[sensors, OFFSET], least)
    bounds[sensors, ERRATIC] = UNREST_MARGIN * np.maximum(reached[sensors, ERRATIC], LEAST_UNREST)
    holds = np.quantile(statistics[:, sensors, STUCK], 1 - rate / 5, axis=0)
    bounds[sensors, STUCK] = LEAST_HOLD + HOLD_MARGIN * holds
    # A sensor that was seldom read has shown little of what it does when healthy.
    bounds[sensors] *= np.clip(0.5 / (seen[:, None] + 1e-9), 1.0, 3.0)

    for mode, usual in ((DRIFT, DENSE_USUAL), (OFFSET, SLOW_USUAL), (ERRATIC, 0.05)):
        logs = np.log(usual + statistics[:, unknown, mode, None])
        likely = -stdtrit(_swings(logs - logs.mean(), lag), rate / 2) * logs.std()
        most = max(reached[unknown, mode], np.exp(logs.mean() + min(likely[0], 5.0)) - usual, usual)
        parts = np.array_split(
            np.minimum(statistics[:, unknown, mode], most), min(STRETCHES, len(logs))
        )
        bounds[unknown, mode] = DENSE_MARGIN[mode] * most + DENSE_SEASON * np.std(
            [part.mean() for part in parts]
        )
    return bounds


DENSE_SEASON = 8.0
DENSE_USUAL, SLOW_USUAL = 1.0, 0.3


def label_bounds(statistics: Floats) -> Floats:
    """Faults x modes: what a label leaves on nearly all of its held-out rows, with room to spare."""
    thinned = statistics[:: 1 + len(statistics) // _MOST_ROWS]
    return LABEL_MARGIN * np.quantile(np.abs(thinned), 0.95, axis=0)


def standard_errors(model: Model) -> Floats:
    """2 x relations: of each sensor's offset by the levels, and by one row's innovations."""
    (relations, labels, _), hypotheses = model.sizes, model.hypotheses
    starts = hypotheses.starts[0, labels + 1 : labels + relations + 2]
    slopes = hypotheses.slopes[starts[0] : starts[-1]]
    owners = np.repeat(np.arange(relations), np.diff(starts))
    steady = slopes["steady"] ** 2 * hypotheses.gauges["weight"][0, slopes["relation"]]
    sums = [np.bincount(owners, own, relations) for own in (steady, slopes["instant"] ** 2)]
    return (np.array(sums) + 1e-200) ** -0.5


def _swings(series: Floats, lag: int) -> Floats:
    """How many independent values each column holds. With few, its future may lie far out."""
    lag = max(min(lag, len(series) // 4), 1)
    alike = np.sum(series[lag:] * series[:-lag], axis=0) / (np.sum(series**2, axis=0) + 1e-300)
    return np.maximum(len(series) * -np.log(np.clip(alike, 0.2, 0.999)) / (2 * lag), 1.0)


def _recurring(series: Floats, tail: float) -> Floats:
    """The upper quantile over rows. In a long log, each statistic's worst stretch does not count.

    That stretch is most likely a real fault, or a regime that only the full model has seen.
    """
    if len(series) >= STRETCHES * LONG_STRETCH:
        parts = np.array_split(series, STRETCHES)
        worst = np.argmax([np.quantile(part, 1 - 2 * tail, axis=0) for part in parts], axis=0)
        series = np.concatenate([part * (worst != at) for at, part in enumerate(parts)])
    return np.quantile(series, 1 - tail, axis=0)
