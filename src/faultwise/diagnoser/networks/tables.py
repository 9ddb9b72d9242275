"""P(band of each level | fault, size), and what each fault costs on a row.

A level is a Student-t variable about the fault's direction times its size. Arrays are indexed
faults x sizes x levels x bands, with the faults numbered as in `hypotheses.likelihood`.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, stdtr

from faultwise.arrays import Bools, Floats, Ints, Records, thinned
from faultwise.diagnoser.fitted import Fitted
from faultwise.diagnoser.hypotheses.directions import label_moments
from faultwise.diagnoser.hypotheses.likelihood import (
    BLAMED,
    BROKEN,
    DRIFT,
    FREE,
    HIDDEN,
    LOWERED,
    RAISED,
    RESIDUAL,
    SLOPE,
)
from faultwise.diagnoser.networks.levels import LARGEST_LEVEL, Levels
from faultwise.diagnoser.training import Training

_RISING = (1.5, 3.0, 5.0, 8.0, 13.0, 21.0)
EDGES = (*(-edge for edge in _RISING[::-1]), *_RISING)
SIZES = ("small", "medium", "large", "small, reversed", "medium, reversed", "large, reversed")
# A label's sizes are times its mean, and a sensor's are times the smallest offset that is seen.
_LABEL_SIZES = np.array([0.6, 1.0, 1.5] * 2)[:, None]
_SENSOR_SIZES = np.array([1.5, 4.0, 12.0, -1.5, -4.0, -12.0])[:, None]
_BREACHES = np.array([[1.0], [2.0], [4.0]]), np.array([[0.25], [0.5], [1.5]])  # times the bound
_LEAST_BOUND, _MOST_BOUND = 4.0, 20.0
_FREEDOM = 5
_HEALTHY_SCALE, _LEAST_SCALE = 1.5, 1.3
_SLOPE_ERROR = 0.3
_ANYWHERE = 0.3  # the chance that a level which may move in any way does so
_BREAKS = 0.8  # the chance that a fault breaks a rule that blames it
# In nats a row. A sensor's offset that breaks the rules as a blamed fault does is left to that.
_BLAMED_COST, _OTHER_COST, _YIELDING_COST, _MOST_COST = 0.5, 2.0, 20.0, 100.0
_MAIN_SHARE = 0.3  # of its effect on the rule that it moves most
_LABEL_SHARE, _LABEL_LEAD = 0.98, 1.0  # a label leads the sensors by so much on so many rows
_MOST_ROWS = 1_500


class Tables(NamedTuple):
    faults: Ints
    """Health, then those that the levels can show."""
    bands: Floats
    costs: Floats
    """Faults x sizes."""


def tables_of(fitted: Fitted, levels: Levels) -> Tables:
    hypotheses, unknown = fitted.model.hypotheses, len(fitted.labels)
    slopes, kinds = _slopes(fitted, levels), hypotheses.kinds
    sensitivities = hypotheses.sensitivities[0, :, DRIFT]
    bounds = 1 / np.clip(sensitivities, 1 / _MOST_BOUND, 1 / _LEAST_BOUND)
    is_shown = (kinds != RESIDUAL) & (sensitivities > 0) & slopes["steady"].any(axis=1)
    faults = np.flatnonzero(is_shown | (kinds == BLAMED) | (np.arange(len(kinds)) <= unknown))

    bands = np.empty((len(faults), len(SIZES), len(levels.names), len(EDGES) + 1))
    bands[0] = _banded(0.0, _HEALTHY_SCALE)
    bands[unknown] = _loosened(bands[0])
    for label in range(1, unknown):
        mean, variance = _label_moments(levels.rows, label, slopes[label])
        bands[label] = _about(_LABEL_SIZES * mean, variance)
    for own, fault in zip(bands[unknown + 1 :], faults[unknown + 1 :], strict=True):
        direction, roles = slopes["steady"][fault], slopes["role"][fault]
        if kinds[fault] == BLAMED:
            own[:] = _breached(roles, bounds[unknown + 1 + levels.relations])
        else:
            unit = direction / _lengths(direction, levels.groups)
            own[:] = _about(_SENSOR_SIZES * bounds[fault] * unit, 0.0)
        is_free = (roles == FREE) | (roles == HIDDEN)
        own[:, is_free] = _loosened(own[:, is_free])

    costs = _least_costs(fitted, levels, slopes)[faults]
    if levels.rows is not None:
        _calibrate(costs, bands, levels.rows, fitted.false_alarms)
    return Tables(faults, bands, np.minimum(costs, _MOST_COST))


def _slopes(fitted: Fitted, levels: Levels) -> Records:
    """Faults x levels, in the levels' spreads."""
    hypotheses = fitted.model.hypotheses
    dense = np.zeros((*hypotheses.sensor_traits.shape, len(hypotheses.chains)), SLOPE)
    for table, starts in zip(dense, hypotheses.starts, strict=True):
        own = hypotheses.slopes[starts[0] : starts[-1]]
        table[own["relation"], np.repeat(np.arange(table.shape[1]), np.diff(starts))] = own
    slopes = dense[levels.groups, levels.relations].T
    units = hypotheses.sensor_traits["scale"][levels.groups, levels.relations] / levels.spreads
    slopes["steady"] *= units
    slopes["spread"] *= units**2
    return slopes


def _lengths(direction: Floats, groups: Ints) -> Floats:
    """For each level, the length of the direction within its set of relations."""
    return np.sqrt(np.bincount(groups, direction**2))[groups] + 1e-300


def _banded(mean: Floats | float, scale: Floats | float) -> Floats:
    centres = np.clip(mean, -LARGEST_LEVEL, LARGEST_LEVEL)[..., None]
    below = stdtr(_FREEDOM, (np.array(EDGES) - centres) / np.asarray(scale)[..., None])
    return np.diff(below, prepend=0, append=1)


def _about(mean: Floats, variance: Floats | float) -> Floats:
    errors = _SLOPE_ERROR * np.clip(mean, -LARGEST_LEVEL, LARGEST_LEVEL)
    return _banded(mean, np.sqrt(np.maximum(variance, _LEAST_SCALE**2) + errors**2))


def _loosened(bands: Floats) -> Floats:
    return (1 - _ANYWHERE) * bands + _ANYWHERE / bands.shape[-1]


def _label_moments(rows: Training | None, label: int, slopes: Records) -> tuple[Floats, Floats]:
    if rows is None or not (rows.labels == label).any():
        return slopes["steady"], 1.0 + slopes["spread"]
    values = rows.values[rows.labels == label]
    return label_moments(np.nan_to_num(values), 1.0 * ~np.isnan(values))


def _breached(roles: Ints, bounds: Floats) -> Floats:
    """Levels x bands, for a fault that rules blame."""
    raised = _banded(*(share * bounds for share in _BREACHES)).mean(axis=0)
    upwards = np.select([roles == RAISED, roles == BROKEN], [1.0, 0.5])[:, None]
    breaks = _BREAKS * (roles >= RAISED)[:, None]
    broken = upwards * raised + (1 - upwards) * raised[:, ::-1]
    return breaks * broken + (1 - breaks) * _banded(0.0, _LEAST_SCALE)


def _least_costs(fitted: Fitted, levels: Levels, slopes: Records) -> Floats:
    is_blamed, unknown = fitted.model.hypotheses.kinds == BLAMED, len(fitted.labels)
    costs = np.full((len(slopes), len(SIZES)), _OTHER_COST)
    costs[:unknown], costs[is_blamed] = 0.0, _BLAMED_COST
    rules = slopes[:, levels.relations >= len(fitted.channels) - len(fitted.laws)]
    signatures = rules["role"][is_blamed]
    for fault in range(unknown + 1, len(slopes)):
        if (effects := rules["steady"][fault]).any():
            is_main = np.abs(effects) > _MAIN_SHARE * np.abs(effects).max()
            ways = np.where(_SENSOR_SIZES * effects > 0, RAISED, LOWERED)[:, None]
            fits = (signatures == ways) | (signatures == BROKEN) | ~is_main
            costs[fault] += _YIELDING_COST * fits.all(axis=2).any(axis=1)
    return costs


def _calibrate(costs: Floats, bands: Floats, rows: Training, false_alarms: float) -> None:
    """Raise the costs of what would win on too many healthy rows, or on the rows of a label."""
    logs = np.log(np.pad(bands, [(0, 0)] * 3 + [(0, 1)], constant_values=1)).transpose(2, 3, 0, 1)

    def likelihoods(chosen: Bools) -> Floats:
        """Rows x faults x sizes."""
        values = thinned(rows.values[chosen], _MOST_ROWS)
        codes = np.where(np.isnan(values), -1, np.searchsorted(EDGES, values, "right"))
        return reduce(np.add, (table[own] for table, own in zip(logs, codes.T, strict=True)))

    if rows.settled.any():
        totals = logsumexp(likelihoods(rows.settled), axis=2)
        leads = np.quantile(totals[:, 1:] - totals[:, :1], 1 - false_alarms, axis=0)
        costs[1:] = np.maximum(costs[1:], leads[:, None])
    others = costs[rows.label_count :]
    for label in np.unique(rows.labels[rows.labels > 0]):
        own = likelihoods(rows.labels == label)
        by_sign = own[:, rows.label_count :].reshape(len(own), len(others), 2, -1)
        leads = logsumexp(by_sign, axis=3).T - logsumexp(own[:, label] - costs[label], axis=1)
        least = np.quantile(leads, _LABEL_SHARE, axis=2).T.repeat(len(SIZES) // 2, axis=1)
        others[:] = np.maximum(others, least + _LABEL_LEAD)
