"""Each compiled or incremental computation against a slow, obvious one."""

import numba
import numpy as np
import pytest
from scipy import stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier

from faultwise.diagnoser.calibration.stacking import pooled
from faultwise.diagnoser.evidence.levels import LEVEL, update_levels
from faultwise.diagnoser.evidence.sensors import SIGNS
from faultwise.diagnoser.healthy.regressions import (
    CELLS,
    CHANNEL,
    LAGS,
    SPANS,
    as_matrix,
    fresh_window,
    shift_window,
)
from faultwise.diagnoser.healthy.residuals import RESIDUAL, trace_of
from faultwise.diagnoser.healthy.selection import Request, design_of, select
from faultwise.diagnoser.hypotheses.likelihood import (
    DRIFT,
    SLOPE,
    Observation,
    Workspace,
    misfit_of,
    packed,
)
from faultwise.diagnoser.labels import pool
from faultwise.diagnoser.labels.classifiers import fit_discriminant, fit_forest
from faultwise.diagnoser.precompile import compile_step
from faultwise.diagnoser.settings import settings_for
from faultwise.diagnoser.stepping import evidence_of, follow
from faultwise.diagnoser.training import FOLDS, Training
from faultwise.filtering.fault_sets import NONE
from tests.diagnoser.pump import healthy_run, run


def from_python(subkernel):
    return numba.njit(lambda *arguments: subkernel(*arguments))


@numba.njit
def move_on(channels, window, inputs, elapsed):
    shift_window(channels, window, inputs, elapsed)


misfit = from_python(misfit_of)


def steps(rows):
    return np.minimum(np.arange(rows), 1)


@pytest.mark.parametrize("seed", range(5))
def test_forward_selection_equals_refitting_every_candidate(seed):
    rng = np.random.default_rng(seed)
    series = rng.normal(size=(300, 5)) @ rng.normal(size=(5, 5))
    series[1:, 0] += 0.7 * series[:-1, 3]
    design = design_of(series, steps(300), np.ones(300, bool))
    cells = len(design.means)
    fits = select(design, Request(np.eye(1, cells), np.arange(cells)[None] > 0, np.array([0.03])))

    def fitted(terms):
        slopes = np.linalg.lstsq(design.cells[terms].T, design.cells[0])[0]
        return np.mean((design.cells[0] - slopes @ design.cells[terms]) ** 2), slopes

    terms = []
    while True:
        best = min(set(range(1, cells)) - set(terms), key=lambda cell: fitted([*terms, cell])[0])
        if np.log(fitted(terms)[0] / fitted([*terms, best])[0]) < 0.03:
            break
        terms.append(best)
    assert fits.cells[0][fits.cells[0] >= 0].tolist() == terms
    assert fits.slopes[0, : len(terms)] == pytest.approx(fitted(terms)[1])


def test_no_lag_reaches_across_a_run_or_a_gap():
    elapsed = np.array([0, 1, 1, 1, 1, 0, 1, 1, 5, 1, 1, 1, 1])
    design = design_of(np.arange(13.0)[:, None], elapsed, np.ones(13, bool))
    assert np.flatnonzero(np.isnan(design.cells[1])).tolist() == [0, 5, 8]
    assert np.flatnonzero(np.isnan(design.cells[2])).tolist() == [0, 1, 5, 6, 8, 9]


def test_innovations_equal_the_regressions_written_as_a_matrix(unlabelled):
    fitted, values = unlabelled.fitted, run(100, 97).drop("fault").to_numpy(order="c")
    relations, inputs = fitted.model.healthy, fitted.inputs.of(values, steps(100))
    windows = np.stack([np.roll(inputs, lag, axis=0) for lag in range(CELLS)], axis=2)
    windows = windows.reshape(100, -1)  # a dynamic relation reads no running mean
    equations = relations.dynamic.equations
    errors = (
        np.nan_to_num(windows) @ as_matrix(relations.dynamic, windows.shape[1]).T
        - equations["intercept"]
    )
    trace = trace_of(relations, fitted.model.settings, fitted.inputs, values, steps(100))
    assert trace.innovation[10:] == pytest.approx((errors / equations["scale"])[10:], abs=1e-4)


def test_a_labels_changes_score_a_difference_of_student_t_densities(labelled):
    rng, labels = np.random.default_rng(0), labelled.fitted.model.labels
    window, (equations, terms) = fresh_window(len(labelled.fitted.inputs)), labels.changes
    window.values[:], window.uncertainty[:] = rng.normal(size=len(window.values)), 0.0
    errors, found = np.column_stack([3 * rng.normal(size=7), np.ones(7)]), np.ones(4)
    from_python(pool.score_changes)(labels.changes, labels.starts, 8.0, window, errors, found)
    for label in range(1, 4):
        total = 0.0
        for channel, first, last, intercept, scale in equations[slice(*labels.starts[label:][:2])]:
            shift = (
                intercept + terms["slope"][first:last] @ window.values[terms["cell"][first:last]]
            )
            total += stats.t.logpdf(errors[channel, 0] - shift, 8, scale=scale * np.sqrt(0.75))
            total -= stats.t.logpdf(errors[channel, 0], 8, scale=np.sqrt(0.75))
        assert found[label] == pytest.approx(total)


@pytest.fixture
def classes():
    rng, labels = np.random.default_rng(0), np.arange(600) % 3
    return (rng.normal(size=(600, 6)) + np.eye(3, 6, 2)[labels]).astype(np.float32), labels


def test_the_stored_trees_vote_as_the_librarys_do(classes):
    features, labels = classes
    forest, score = fit_forest(features, (4, 6), labels, 3, 1), from_python(pool.score_trees)
    for which, width in enumerate((4, 6)):
        theirs = ExtraTreesClassifier(24, max_leaf_nodes=128, min_samples_leaf=3, random_state=1)
        shares = theirs.fit(features[:, :width], labels).predict_proba(features[:20, :width])
        for row, own in zip(features, shares, strict=False):
            score(forest, which, row, np.zeros(24, int), found := np.zeros(3, np.float32))
            assert np.exp(found) / 24 - 0.005 == pytest.approx(own, abs=1e-5)


def test_the_discriminant_gives_the_librarys_odds(classes):
    features, labels = classes
    linear, found = fit_discriminant(features, labels, 3), np.zeros(3)
    from_python(pool.score_linear)(linear, features[0], found)
    [theirs] = (
        LinearDiscriminantAnalysis("lsqr").fit(features, labels).predict_log_proba(features[:1])
    )
    assert found - found[0] == pytest.approx(theirs - theirs[0], abs=0.01)


def test_the_pool_is_the_same_in_a_fit_and_in_a_step(labelled):
    fitted, values = labelled.fitted, run(80, 98, "wear", 40).drop("fault").to_numpy(order="c")
    model, found = fitted.model, np.zeros(4)
    scores = evidence_of(model, fitted.inputs, values, steps(80)).scores[30:31]
    from_python(pool.pool)(model.labels, model.settings[0], scores[0], 0.0, found)
    slow = pooled(model.labels.weights, scores)[0] - model.labels.margins
    assert found[1:] == pytest.approx(slow[1:], abs=1e-5)


def test_a_level_is_a_weighted_mean_that_skips_a_spike_and_restarts_at_a_step():
    rng, update = np.random.default_rng(0), from_python(update_levels)
    residuals, levels = np.zeros(1, RESIDUAL), np.zeros(1, LEVEL)

    def level_after(deviation, precision=1.0):
        residuals["deviation"], residuals["precision"] = deviation, precision
        update(settings_for(1)[0], residuals, levels, 1.0)
        return levels["mean"][0]

    deviations, precisions = rng.normal(size=30), rng.uniform(0.2, 1, 30)
    *_, level = map(level_after, deviations, precisions)
    weights = precisions * (7 / 8) ** np.arange(30)[::-1]
    assert level == pytest.approx(np.average(deviations, weights=weights))
    assert (level_after(50.0), level_after(level)) == pytest.approx((level, level))
    assert (level_after(-20.0), level_after(-21.0)) == pytest.approx((level, -21))


@pytest.mark.parametrize("seed", range(4))
def test_explaining_away_is_weighted_least_squares(seed):
    rng, table, signs = (
        np.random.default_rng(seed),
        np.zeros((1, 14, 12), SLOPE),
        np.zeros(12, SIGNS),
    )
    table["steady"][0, 2:] = 3 * np.eye(12) + rng.normal(size=(12, 12)) * (
        rng.random((12, 12)) < 0.3
    )
    signs["level"], signs["weight"] = 5 * rng.normal(size=12), rng.uniform(0.3, 1, 12)
    [starts], slopes = packed(table)
    observed = Observation(
        slopes,
        starts,
        np.ones((1, 14, 4)),
        np.zeros(14, int),
        signs,
        np.zeros(1),
        np.zeros(14),
        True,
    )
    faults = sorted(rng.choice(np.arange(2, 14), seed, replace=False).tolist())
    misfit(observed, (*faults, *[NONE] * (3 - seed)), work := Workspace.of(12, 14))
    root = np.sqrt(signs["weight"])
    directions, levels = table["steady"][0] * root, signs["level"] * root
    left = levels - np.linalg.lstsq(directions[faults].T, levels)[0] @ directions[faults]
    statistics = directions[2:] @ left / np.linalg.norm(directions[2:], axis=1)
    assert work.statistics[2:, DRIFT] == pytest.approx(statistics, abs=0.01)


def test_running_means_are_the_same_in_a_fit_in_a_step_and_by_definition():
    rng, elapsed = np.random.default_rng(0), np.tile(steps(60), 2)
    series = rng.normal(size=(120, 2)).cumsum(axis=0)
    series[40, 0] = 276.0
    design = design_of(series, elapsed, np.ones(120, bool))
    channels, window = np.zeros(2, CHANNEL), fresh_window(2)
    for row in range(120):
        move_on(channels, window, series[row], elapsed[row])
        if not elapsed[row]:
            start, means = row, np.tile(series[row], (len(SPANS), 1))
        middle = np.median(series[np.maximum(np.arange(row - 2, row + 1), start)], axis=0)
        means += (middle - means) / np.array(SPANS)[:, None]
        if row in design.positions:
            fitted = design.cells[:, design.positions == row].ravel() + design.means
            assert fitted.reshape(2, CELLS)[:, LAGS:] == pytest.approx(means.T)
            assert window.values.reshape(2, CELLS)[:, LAGS:] == pytest.approx(means.T)
            assert np.abs(means).max() < 30


def test_each_work_order_of_a_long_log_stays_in_one_fold():
    labels = np.tile(np.repeat([0, 1], [200, 50]), 4)
    training = Training(np.zeros((1000, 1)), steps(1000), labels, 2)
    assert training.occasion_counts[1] == 4
    assert training.folds[labels == 1].reshape(4, 50).tolist() == [[n] * 50 for n in range(4)]


def test_folds_are_whole_runs_or_else_blocks_of_time():
    labels = np.concatenate([np.repeat([0, 1], 50)] * 4 + [np.repeat([0, 2], 50)])
    training = Training(np.zeros((500, 1)), np.tile(steps(100), 5), labels, 3)
    assert sorted(set(training.folds[row : row + 100]).pop() for row in range(0, 400, 100)) == list(
        range(FOLDS)
    )
    assert all(len(set(training.folds[row : row + 100])) == 1 for row in range(0, 400, 100))
    assert np.all(np.diff(training.folds[450:]) >= 0)
    assert set(training.folds[450:]) == set(range(FOLDS))


def test_the_step_that_is_compiled_ahead_serves_every_model(labelled, unlabelled):
    compile_step()
    for model in (labelled, unlabelled):
        model.diagnose(healthy_run(50, seed=3))
        model.start_filter()
    assert len(follow.signatures) == 1
