import numpy as np
import pytest

from faultwise.indicators import IndicatorTree, Series
from faultwise.indicators.expressions.expression import OPERATORS, constant, signal
from faultwise.indicators.genetic import programs, scoring
from faultwise.indicators.genetic.breeding import breed
from faultwise.indicators.genetic.programs import FIRST_COLUMN, Goal, Primitives, empty_population
from faultwise.indicators.genetic.search import GeneticSearch, decoded
from faultwise.indicators.trees import dt4x
from faultwise.indicators.trees.dt4x import PublishedSplitter
from faultwise.indicators.trees.training import Training
from faultwise.indicators.trees.tree import Answers, Indicator, Question, grow

LEAVES = [signal(index) for index in range(3)]
LABELS = np.repeat([0, 1, 2, 3], [50, 20, 10, 7])


def test_pairs_start_from_the_nominal_class_where_it_counts():
    assert dt4x.generate_pairs(np.array([500, 10, 0, 30]), 0) == [(0, 3), (0, 1)]
    assert dt4x.generate_pairs(np.array([1, 3000, 0, 2000]), 0) == [(1, 3), (3, 1)]


def test_balancing_adds_other_classes_only_in_dt4x_plus():
    rows, random = np.arange(len(LABELS)), np.random.default_rng(0)
    plain, plus = (dt4x.balance(LABELS, rows, (0, 2), 0, random, plus=p) for p in (False, True))
    assert LABELS[plain.zero].tolist() == [0] * 10
    assert LABELS[plain.firing].tolist() == [2] * 10
    assert plain.others == []
    assert [LABELS[part].tolist() for part in plus.others] == [[1] * 20, [3] * 7]


def test_a_pair_of_faults_gets_nominal_rows_from_the_root():
    rows = np.flatnonzero(LABELS > 0)
    sides = dt4x.balance(LABELS, rows, (1, 2), 0, np.random.default_rng(0), plus=True)
    assert np.bincount(LABELS[sides.zero]).tolist() == [5, 5]


def test_the_target_loss_is_the_clipped_log_loss():
    truth, verdicts = np.repeat([0, 1], 4), np.array([0, 0, 0, 1, 1, 1, 0, 0])
    right = np.where(truth == verdicts, 1 - 1e-15, 1e-15)
    assert dt4x.target_loss(0.25, 0.5) == pytest.approx(-np.log(right).mean())


def test_fragmentation_weighs_each_split_class_by_its_rows():
    loss = dt4x.fragmentation_loss(np.array([0.5, 1.0, 0.25]), np.array([10, 10, 20]))
    assert loss == pytest.approx(0.25 * 1 + 0 + 0.5 * 0.75)


def test_the_tree_grows_breadth_first():
    training = Training(Series.of(np.arange(8.0)[:, None]), np.arange(8) // 2, 4, 0, False)
    visited = []

    def halve(rows):
        visited.append(rows.tolist())
        return Question(Indicator(signal(0)), 1, constant(rows.mean())) if len(rows) > 2 else None

    root = grow(training, halve, 10, Answers(training.series))
    assert [len(rows) for rows in visited] == [8, 4, 4, 2, 2, 2, 2]
    assert [leaf.counts.argmax() for leaf in root.leaves()] == [0, 1, 2, 3]


def test_stray_healthy_rows_do_not_keep_two_faults_together():
    counts = [1000, 500, 500, 10]
    series = Series.of(np.repeat([0.0, 1, 2, 3], counts)[:, None])
    training = Training(series, np.repeat([0, 1, 2, 0], counts), 3, 0, False)
    search = GeneticSearch(series, LEAVES[:1], np.random.default_rng(0), 2000, 20, 4)
    answers, rows = Answers(series), np.arange(1000, 2010)
    with np.errstate(all="ignore"):
        question = PublishedSplitter(training, search, 0.01, False, answers)(rows)
        assert answers.to(question, np.array([0, 1000, 1500])).tolist() == [False, False, True]


def test_rare_healthy_rows_are_still_split_from_faults_that_look_alike():
    labels = np.repeat([0, 1, 2], [40, 500, 500])
    values = np.column_stack([labels > 0, np.ones(len(labels))])
    tree = IndicatorTree(0, method="dt4x", population=100, dynamic=False).fit(values, labels)
    assert ((tree.predict(values) == 0) == (labels == 0)).all()


@pytest.mark.parametrize("seed", range(2))
def test_a_sensor_that_is_blank_during_a_fault_does_not_mislead_the_search(seed):
    (a, b), labels = np.random.default_rng(seed).uniform(1, 5, (2, 600)), np.arange(600) % 2
    values = np.column_stack([a, b, np.where(labels, np.nan, 2 * a), a * b + labels])
    tree = IndicatorTree(method="dt4x", population=300, random_state=seed).fit(values, labels)
    assert tree.score(values, labels) == 1


def test_a_missing_value_is_a_mistake_on_either_side():
    population, losses = programs.Population(np.int16([[FIRST_COLUMN]]), np.array([1])), np.empty(1)
    sides = [np.array([[0, 0, 0, np.nan]]), np.array([[1, 1, np.nan, np.nan]])]
    scoring.score(population, programs.arrange(sides), Goal(0, 0.01), np.inf, losses)
    assert losses[0] == pytest.approx(dt4x.target_loss(0.25, 0.5))


def bred(generations, size=300):
    operators = [code for code, name in enumerate(OPERATORS[:-2]) if name != "pow"]
    terminals = np.arange(FIRST_COLUMN, FIRST_COLUMN + 3, dtype=np.int16)
    primitives = Primitives(np.array(operators, np.int16), terminals, np.ones(1, np.uint64))
    parents, fitness = empty_population(size), np.empty(0)
    for _ in range(generations):
        breed(parents, fitness, primitives, children := empty_population(size))
        parents, fitness = children, -1.0 * children.lengths
    return parents


def test_breeding_gives_whole_programs_within_the_limit():
    population = bred(30)
    assert 40 < population.lengths.max() <= programs.LONGEST
    for codes, length in zip(*population, strict=True):
        owed = np.where(codes >= FIRST_COLUMN, 1, -1 * (codes < OPERATORS.index("not")))
        depths = owed[:length].cumsum()
        assert (depths.min(), depths[-1]) == (1, 1)


def test_the_compiled_loss_equals_the_formulas():
    random, population = np.random.default_rng(0), bred(1, 600)
    groups = [random.uniform(-2, 2, (3, rows)) for rows in (300, 300, 70, 520)]
    for columns in groups:
        columns[2] = columns[2] > 0
    losses = np.empty(600)
    scoring.score(population, programs.arrange(groups), Goal(0, 0.7), np.inf, losses)
    compared = 0
    for loss, codes, length in zip(losses, *population, strict=True):
        expression = decoded(codes[:length], LEAVES)
        parts = [node.evaluate(Series.of(np.hstack(groups).T)) for node in expression.postfix()]
        # Single precision differs where a value overflows, or all but cancels.
        if all(
            ((part == 0) | (np.abs(np.log(np.abs(part) + 1e-300)) < 13)).all() for part in parts
        ):
            fires = np.array(
                [part.mean() for part in np.split(np.abs(parts[-1]) >= 0.7, [300, 600, 670])]
            )
            wanted = dt4x.target_loss(*fires[:2]) + dt4x.fragmentation_loss(
                fires[2:], np.array([70, 520])
            )
            assert loss == pytest.approx(wanted, abs=0.06)
            compared += 1
    assert compared > 250


@pytest.mark.parametrize(("ours", "true"), [(scoring._exp, np.exp), (scoring._log, np.log)])
def test_the_vector_functions_are_good_to_single_precision(ours, true):
    points = np.float32(
        np.linspace(-30, 80, 500) if true is np.exp else np.geomspace(1e-30, 1e30, 500)
    )
    np.testing.assert_allclose([ours(x) for x in points], true(np.float64(points)), 2e-5)


def test_a_logic_gate_reads_a_tiny_exponential_as_true():
    codes = [FIRST_COLUMN, OPERATORS.index("exp"), OPERATORS.index("not")]
    population, losses = programs.Population(np.int16([codes]), np.array([3])), np.empty(1)
    examples = programs.arrange([np.zeros((1, 10)), np.full((1, 10), -200.0)])
    scoring.score(population, examples, Goal(0, 0.01), np.inf, losses)
    assert losses[0] == pytest.approx(dt4x.target_loss(0, 0))


def test_abandoning_early_spares_the_best_program():
    random, population = np.random.default_rng(0), bred(1)
    examples = programs.arrange([random.normal(0, scale, (3, 3000)) for scale in (0.3, 2)])
    full, cut = np.empty(300), np.empty(300)
    scoring.score(population, examples, Goal(0, 0.7), np.inf, full)
    scoring.score(population, examples, Goal(0, 0.7), full.min(), cut)
    assert cut[full.argmin()] == full.min()
    assert (cut != full).sum() > 100


def test_dt4x_plus_prefers_the_expression_that_keeps_another_class_whole():
    values = np.zeros((300, 3))
    values[100:200, :2] = 1
    values[200::2, 0] = 1
    search = GeneticSearch(Series.of(values), LEAVES, np.random.default_rng(0), 200, 10, 3)
    groups = np.split(np.arange(300), 3)
    assert search.classify(groups, Goal(programs.FIXED_THRESHOLD, 0.01)) == signal(1)
