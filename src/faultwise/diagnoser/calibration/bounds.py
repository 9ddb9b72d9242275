"""How far each statistic may stray, from what it did on held-out rows."""

import numpy as np
from scipy.ndimage import minimum_filter1d
from scipy.special import stdtrit

from faultwise.arrays import Floats, Records, thinned
from faultwise.diagnoser.hypotheses.likelihood import DRIFT, ERRATIC, GATED, MODES, OFFSET, STUCK
from faultwise.diagnoser.model import Model

_MOST_ROWS = 8_000
_SPAN = 16  # rows: twice that of a level, and about as long as an alarm needs
_STRETCHES, _LONG_STRETCH = 8, 500
_RUN_SHARE = 0.03  # of the variance between runs, that a change of setting may bring within one
_MOST_RUN_VARIANCE = 100.0  # that this adds to a level
_FLOOR_QUANTILE = 0.7  # the quantile of the relations' held-out variances, below which none is put
_SEASON, _JOINT_SEASON = 3.3, 9.0  # times the spread of the stretches' means
_LEAST_DRIFT, _LEAST_JUMP, _PLAIN_JUMP = 4.0, 5.0, 40.0  # standard errors
_LEAST_VOLATILITY, _LEAST_HOLD, _HOLD_MARGIN, _MARGIN = 2.3, 8.0, 3.0, 1.25
# For the statistics of all relations together: the usual size, and the share of the bound kept.
_JOINT = {DRIFT: (1.0, 1.0), OFFSET: (0.3, 0.62), ERRATIC: (0.05, 1.0)}
_LABEL_MARGIN = 4.0


def level_weights(model: Model, signs: Records, group: int) -> Floats:
    """One over each level's variance on held-out healthy rows, where that is above the fitted."""
    squares = thinned(signs["weight"] * signs["level"] ** 2, _MOST_ROWS)
    squares = np.minimum(squares, np.quantile(squares, 0.9, axis=0))
    between = model.healthy.traits["run_variance"] / model.hypotheses.sensor_traits["scale"] ** 2
    variances = np.maximum(squares.mean(axis=0), 1.0) + np.minimum(
        _RUN_SHARE * between[group], _MOST_RUN_VARIANCE
    )
    # A floor, since few held-out occasions understate some relations' variances.
    return 1 / np.maximum(variances, np.quantile(variances, _FLOOR_QUANTILE))


def healthy_bounds(model: Model, statistics: Floats, seen: Floats, rate: float) -> Floats:
    """Faults x modes, for rows in order of time. `seen` is each sensor's share of readings.

    A drift's bound is max(upper quantile, t(effective rows) * RMS) + _SEASON * RMS of block means.
    """
    relations, unknown, faults = model.sizes
    thinning = 1 + len(statistics) // _MOST_ROWS
    sensors = slice(unknown + 1, unknown + 1 + relations)
    jumps = minimum_filter1d(statistics[:, sensors, OFFSET], _SPAN, 0)[::thinning]
    statistics, lag = statistics[::thinning].astype(float), max(_SPAN // thinning, 1)
    statistics[:, sensors, OFFSET] = jumps  # one that does not last raises no alarm
    # Many statistics share the rate, so each gets a part of it.
    reached = _upper_quantile(np.abs(statistics), rate / 5)
    bounds = np.full((faults, len(MODES)), np.inf)

    shifts = np.clip(statistics[:, :, DRIFT], -reached[:, DRIFT], reached[:, DRIFT])
    spread = np.maximum(np.sqrt(np.mean(shifts**2, axis=0)), 0.5)
    tail = min(2 * rate / np.sqrt(faults - unknown), 0.25)
    drifts = np.maximum(reached[:, DRIFT], -stdtrit(_effective_rows(shifts, lag), tail) * spread)
    # Seasons and wear move a relation further than any stretch of the log has shown.
    seasons = _SEASON * np.sqrt(np.mean(_stretch_means(shifts) ** 2, axis=0))
    bounds[:, DRIFT] = np.maximum(drifts + seasons, _LEAST_DRIFT)

    least = _least_jumps(model, drifts[sensors])
    bounds[sensors, OFFSET] = np.maximum(_MARGIN * reached[sensors, OFFSET], least)
    bounds[sensors, ERRATIC] = _MARGIN * np.maximum(reached[sensors, ERRATIC], _LEAST_VOLATILITY)
    holds = np.quantile(statistics[:, sensors, STUCK], 1 - rate / 5, axis=0)
    bounds[sensors, STUCK] = _LEAST_HOLD + _HOLD_MARGIN * holds
    # A sensor that was seldom read has shown little of what it does when healthy.
    bounds[sensors] *= np.clip(0.5 / (seen[:, None] + 1e-9), 1.0, 3.0)

    for mode, (usual, share) in _JOINT.items():
        own = statistics[:, unknown, mode]
        logs = np.log(usual + own)
        reach = -stdtrit(_effective_rows(logs - logs.mean(), lag), rate / 2) * logs.std()
        most = max(reached[unknown, mode], np.exp(logs.mean() + min(reach, 5.0)) - usual, usual)
        seasons = _JOINT_SEASON * _stretch_means(np.minimum(own, most)).std()
        bounds[unknown, mode] = share * most + seasons
    hypotheses = model.hypotheses
    is_input = (hypotheses.kinds[sensors] == GATED) & (hypotheses.sensor_traits["weight"][0] == 0)
    bounds[sensors][is_input, :ERRATIC] = np.inf
    return bounds


def label_bounds(statistics: Floats, unknown: int) -> Floats:
    """Faults x modes: a multiple of each statistic's 95th percentile on a label's own rows."""
    bounds = _LABEL_MARGIN * np.quantile(np.abs(thinned(statistics, _MOST_ROWS)), 0.95, axis=0)
    bounds[unknown + 1 :, OFFSET] = np.inf  # a labelled fault may well make readings jump
    return bounds


def _least_jumps(model: Model, drifts: Floats) -> Floats:
    """In each sensor's unit: half its drift bound, within so many standard errors of an impulse.

    It is at least what a change of operating point may bring, by the variance between runs.
    """
    (relations, labels, _), hypotheses, healthy = model.sizes, model.hypotheses, model.healthy
    starts = hypotheses.starts[0, labels + 1 : labels + relations + 2]
    slopes = hypotheses.slopes[starts[0] : starts[-1]]
    weights = hypotheses.sensor_traits["weight"][0]
    owners = np.repeat(np.arange(relations), np.diff(starts))
    level_error, impulse_error = (
        (np.bincount(owners, information, relations) + 1e-200) ** -0.5
        for information in (
            slopes["steady"] ** 2 * weights[slopes["relation"]],
            slopes["instant"] ** 2 * weights.max(),
        )
    )
    least = np.clip(
        drifts * level_error / 2, _LEAST_JUMP * impulse_error, _PLAIN_JUMP * impulse_error
    )
    between = healthy.traits["run_variance"][0] * healthy.steady.equations["scale"][:relations] ** 2
    return np.maximum(least, _LEAST_DRIFT * np.sqrt(_RUN_SHARE * between))


def _stretch_means(series: Floats) -> Floats:
    parts = np.array_split(series, min(_STRETCHES, len(series)))
    return np.array([part.mean(axis=0) for part in parts])


def _effective_rows(series: Floats, lag: int) -> Floats:
    """How many independent values each column holds, as an AR(1) series."""
    lag = max(min(lag, len(series) // 4), 1)
    correlation = np.sum(series[lag:] * series[:-lag], axis=0) / (
        np.sum(series**2, axis=0) + 1e-300
    )
    return np.maximum(len(series) * -np.log(np.clip(correlation, 0.2, 0.999)) / (2 * lag), 1.0)


def _upper_quantile(series: Floats, tail: float) -> Floats:
    """The upper quantile over rows. In a long log, each statistic's worst stretch does not count.

    That stretch is most likely a real fault, or a regime that only the full model has seen.
    """
    if len(series) >= _STRETCHES * _LONG_STRETCH:
        parts = np.array_split(series, _STRETCHES)
        worst = np.argmax([np.quantile(part, 1 - 2 * tail, axis=0) for part in parts], axis=0)
        series = np.concatenate([part * (worst != at) for at, part in enumerate(parts)])
    return np.quantile(series, 1 - tail, axis=0)
