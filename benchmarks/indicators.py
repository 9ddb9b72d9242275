"""Fault indicators: accuracy on fresh runs, and speed beside gplearn and pyoperon.

python -m benchmarks.indicators [accuracy] [honesty] [paper] [scoring] [fit] [--tiny]
"""

import subprocess
import sys

import numpy as np
import polars as pl

from benchmarks import reactor
from benchmarks.measure import cpu_seconds, peak_megabytes, show
from faultwise import IndicatorTree
from faultwise.indicators.expressions.expression import BINARY, OPERATORS
from faultwise.indicators.genetic import scoring
from faultwise.indicators.genetic.breeding import breed
from faultwise.indicators.genetic.programs import (
    FIRST_COLUMN,
    FIXED_THRESHOLD,
    Goal,
    Population,
    Primitives,
    arrange,
    empty_population,
)
from faultwise.indicators.trees import dt4x
from faultwise.plants import polybox, subtractor, two_tank

TINY = "--tiny" in sys.argv
# Our operators, with the name of each in pyoperon. gplearn lacks exp, so it is given one.
SHARED = {
    "add": "Add",
    "sub": "Sub",
    "mul": "Mul",
    "div": "Div",
    "sqrt": "Sqrtabs",
    "abs": "Abs",
    "exp": "Exp",
    "log": "Logabs",
}


def fitted(table, **options):
    return IndicatorTree(**options).fit(table, "fault")


def by_group(tree, table):
    """With the polybox's true groups, not those that the tree reports."""
    merged = {fault: group[0] for group in polybox.GROUPS for fault in group}
    predicted = pl.Series(tree.predict(table))
    return (predicted.replace(merged) == table["fault"].replace(merged)).mean()


def where_faults_show(tree, runs):
    table = pl.concat(runs)
    right = tree.predict([run.drop("effect") for run in runs]) == table["fault"].to_numpy()
    return right[(table["effect"] | (table["fault"] == "normal")).to_numpy()].mean()


def accuracy():
    tree, fresh = fitted(polybox.simulate()), polybox.simulate(100_000, seed=1)
    found = {named.text for named in tree.indicators_} & {"f - a*c - b*d", "g - b*d - c*e"}
    rows = [
        ("Polybox: true relations found", len(found), 2),
        ("Polybox by group", by_group(tree, fresh), ">= 0.995"),
        ("Polybox by fault", tree.score(fresh, fresh["fault"]), "0.80"),
    ]
    fresh = subtractor.simulate(1_000_000, seed=1)
    score = fitted(subtractor.simulate()).score(fresh, fresh["fault"])
    rows.append(("Subtractor", score, f"{subtractor.ceiling():.4f}"))
    for noise, target in ((0.0, ">= 0.998"), (0.005, "")):
        tree = fitted(two_tank.simulate(26 if TINY else 250, noise=noise))
        score = where_faults_show(tree, two_tank.simulate(130, noise=noise, seed=1, effect=True))
        rows.append((f"Two-tank, noise {noise:.1%}, where the fault has an effect", score, target))
    scores = [
        by_group(
            fitted(polybox.simulate(plant=plant, noise=0.001)),
            polybox.simulate(plant=plant, noise=0.001, seed=1),
        )
        for plant in range(2 if TINY else 10)
    ]
    title = f"Polybox with gains, units and 0.1% noise, by group: worst of {len(scores)}"
    rows.append((title, min(scores), ">= 0.97"))
    rows = [(what, f"{x:.4f}" if isinstance(x, float) else x, goal) for what, x, goal in rows]
    show("The default method on fresh runs", ("What", "Measured", "Target"), rows)


def honesty():
    seeds = range(1 if TINY else 3)
    plants = {
        "Polybox, 1% noise": lambda seed: [polybox.simulate(noise=0.01, seed=seed)],
        "Subtractor, 2% of bits misread": lambda seed: [subtractor.simulate(noise=0.02, seed=seed)],
        "Two-tank, 2% noise": lambda seed: two_tank.simulate(26, noise=0.02, seed=seed),
        "Reactor": lambda seed: reactor.simulate(22, 500, seed),
    }
    rows = []
    for name, simulate in list(plants.items())[: 1 if TINY else None]:
        figures = []
        for seed in seeds:
            tree, fresh = fitted(simulate(seed)), simulate(seed + 50)
            truth, said = pl.concat(fresh)["fault"].to_numpy(), tree.predict(fresh)
            stated = tree.predict_proba(fresh)[
                np.arange(len(said)), tree.classes_.searchsorted(said)
            ]
            right, healthy = said == truth, truth == tree.normal_
            figures.append(
                (1 - right[healthy].mean(), right[~healthy].mean(), stated.mean(), right.mean())
            )
        rows.append((name, *np.mean(figures, axis=0)))
    header = ("Plant", "False alarms", "Faulty rows named", "Mean probability", "Accuracy")
    show(f"The default on fresh noisy runs: means of {len(seeds)} seeds", header, rows)


def fragmentation(tree):
    """Equation 3 over all faults of a split, averaged over splits by their rows."""
    splits = [node for node in tree.tree_.nodes() if node.question]
    faults = tree.classes_ != tree.normal_
    losses = [
        dt4x.fragmentation_loss(
            (node.children[1].counts / np.maximum(node.counts, 1))[faults], node.counts[faults]
        )
        for node in splits
    ]
    return np.average(losses, weights=[node.counts.sum() for node in splits]) if splits else 0.0


def paper():
    seeds = range(1 if TINY else 20)
    systems = {
        "Polybox": lambda seed: polybox.simulate(seed=seed),
        "Subtractor": lambda seed: subtractor.simulate(seed=seed),
        "Two-tank": lambda seed: two_tank.simulate(26, 100 if TINY else 1000, seed=seed),
        "Reactor": lambda seed: reactor.simulate(22, 300, seed),
    }
    rows = []
    for name, simulate in list(systems.items())[: 3 if TINY else None]:
        fresh, scores = simulate(99), {}
        for method in ("dt4x", "dt4x+", "auto"):
            trees = [fitted(simulate(seed), method=method, random_state=seed) for seed in seeds]
            scores[method] = own = np.array([tree.evaluate(fresh).accuracy for tree in trees])
            shape = np.mean([(fragmentation(t), len(t.tree_.leaves())) for t in trees], axis=0)
            lead = own - scores["dt4x"]
            tally = f"{(lead > 0.001).sum()} / {(lead < -0.001).sum()}"
            rows.append((name, method, *shape, own.mean(), own.min(), tally))
    header = ("System", "Method", "Fragmentation", "Leaves", "Accuracy", "Worst")
    title = f"DT4X+ against DT4X: means of {len(seeds)} seeds"
    show(title, (*header, "Seeds 0.001 above / below DT4X"), rows)


def random_programs(count, columns):
    """Bred without selection, and kept if they have 15 to 31 nodes."""
    codes = np.array([OPERATORS.index(name) for name in (*SHARED, *list(SHARED)[:4])], np.int16)
    terminals = np.arange(columns, dtype=np.int16) + np.int16(FIRST_COLUMN)
    primitives = Primitives(codes, terminals, np.ones(1, np.uint64))
    parents, children = empty_population(20 * count), empty_population(20 * count)
    fitness = np.empty(0)
    for _ in range(6):
        breed(parents, fitness, primitives, children)
        parents, children = children, parents
        fitness = np.abs(parents.lengths - 23.0)
    kept = np.flatnonzero(np.abs(parents.lengths - 23) <= 8)[:count]
    return Population(parents.codes[kept], parents.lengths[kept])


def prefix_order(codes):
    """A program's steps, each an operator's name or a column, with operators first."""
    stack = []
    for code in codes.tolist():
        if code >= FIRST_COLUMN:
            stack.append([code - FIRST_COLUMN])
        else:
            count = 1 + (OPERATORS[code] in BINARY)
            stack[-count:] = [[OPERATORS[code], *(x for part in stack[-count:] for x in part)]]
    return stack[0]


def gplearn_functions():
    from gplearn.functions import _Function, _function_map

    exp = _Function(lambda x: np.exp(np.minimum(x, 80)), "exp", 1)
    return {name: _function_map.get(name, exp) for name in SHARED}


def gplearn_scoring(programs, values, labels):
    from gplearn._program import _Program
    from gplearn.fitness import _fitness_map
    from gplearn.functions import sig1

    functions, weights = gplearn_functions(), np.ones(len(labels))
    settings = ([], {}, (2, 6), "grow", values.shape[1], None, _fitness_map["log loss"], 0, 0, None)
    built = [
        _Program(*settings, sig1, program=[functions.get(step, step) for step in steps])
        for steps in programs
    ]
    return lambda: [program.raw_fitness(values, labels, weights) for program in built]


def operon_scoring(programs, values, labels):
    """Two ways to call it, of which the faster counts. The second computes no loss at all."""
    import pyoperon as op

    dataset = op.Dataset(np.asfortranarray(np.column_stack([values, labels]), np.float32))
    variables = sorted(dataset.Variables, key=lambda variable: variable.Index)

    def node(step):
        if isinstance(step, str):
            return op.Node(getattr(op.NodeType, SHARED[step]))
        leaf = op.Node(op.NodeType.Variable, variables[step].Hash)
        leaf.Value = 1.0
        return leaf

    trees = [op.Tree([node(step) for step in steps[::-1]]).UpdateNodes() for steps in programs]
    rows, out = op.Range(0, len(labels)), np.zeros(len(trees) * len(labels), np.float32)
    problem, table, metric = op.Problem(dataset), op.DispatchTable(), op.MSE()
    problem.TrainingRange, problem.Target = rows, variables[-1]
    problem.InputHashes = [variable.Hash for variable in variables[:-1]]
    evaluator, random = op.Evaluator(problem, table, metric, False), op.RandomGenerator(0)
    individuals = [op.Individual() for _ in trees]
    for individual, tree in zip(individuals, trees, strict=True):
        individual.Genotype = tree
    return (
        # The evaluator holds bare pointers to these three, so they must outlive it.
        lambda alive=(problem, table, metric): [evaluator(random, one) for one in individuals],
        lambda: op.EvaluateTrees(trees, dataset, rows, out, 1),
    )


def scoring_speed():
    population = random_programs(20 if TINY else 1000, len(polybox.SIGNALS))
    programs = [prefix_order(codes[:size]) for codes, size in zip(*population, strict=True)]
    goal, losses = Goal(FIXED_THRESHOLD, 0.01), np.empty(len(programs))
    rows = []
    for size in (1000, 10_000):
        table = polybox.simulate(size)
        values = table.drop("fault").to_numpy(order="fortran")
        labels = (table["fault"] != "normal").to_numpy().astype(float)
        examples = arrange([values[labels == side].T for side in (0, 1)])
        ours = cpu_seconds(lambda e=examples: scoring.score(population, e, goal, np.inf, losses), 9)
        with np.errstate(all="ignore"):
            operon = min(map(cpu_seconds, operon_scoring(programs, values, labels)))
            gplearn = cpu_seconds(gplearn_scoring(programs, values, labels))
        rates = (f"{len(programs) / seconds:,.0f}" for seconds in (ours, operon, gplearn))
        rows.append((size, *rates, operon / ours, gplearn / ours))
    title = (
        f"Expressions scored a second: the same ones for all, {population.lengths.mean():.0f} "
        "nodes on average, one thread, none abandoned early"
    )
    header = ("Rows", "Faultwise", "pyoperon", "gplearn", "x pyoperon (>= 2)", "x gplearn (>= 10)")
    show(title, header, rows)


def gplearn_node_search(table):
    """One search of the root: healthy rows against as many rows of one fault."""
    from gplearn.genetic import SymbolicClassifier

    faulty = table.filter(pl.col("fault") == "M1")
    pair = pl.concat([table.filter(pl.col("fault") == "normal").head(len(faulty)), faulty])
    search = SymbolicClassifier(
        population_size=50 if TINY else 5000,
        generations=10,
        function_set=list(gplearn_functions().values()),
        stopping_criteria=-1,
        random_state=0,
    )
    with np.errstate(all="ignore"):
        return cpu_seconds(lambda: search.fit(pair.drop("fault").to_numpy(), pair["fault"]), 1)


def tank_fit():
    """Run in a process of its own, so that its peak memory is the fit's."""
    runs = two_tank.simulate(13 if TINY else 250)
    print(cpu_seconds(lambda: fitted(runs), 2), peak_megabytes())


def fit():
    table = polybox.simulate()
    box = cpu_seconds(lambda: fitted(table))
    command = [sys.executable, "-m", "benchmarks.indicators", "tank-fit", *["--tiny"] * TINY]
    tank, megabytes = map(float, subprocess.check_output(command).split())
    search = gplearn_node_search(table)
    rows = [
        ("One gplearn node search (population 5,000, 10 generations), s", search, ""),
        ("The whole default polybox fit on 10,000 rows, s", box, f"<= {search / 20:.3g}"),
        ("The two-tank fit on 250,000 rows, s", tank, f"< {5 * search:.3g}"),
        ("Its peak memory, MB", round(megabytes), "< 2048"),
    ]
    show("Fitting, in CPU time", ("What", "Measured", "Target"), rows)


if __name__ == "__main__":
    parts = {
        "accuracy": accuracy,
        "honesty": honesty,
        "paper": paper,
        "scoring": scoring_speed,
        "fit": fit,
    }
    for part in [word for word in sys.argv[1:] if word != "--tiny"] or parts:
        {**parts, "tank-fit": tank_fit}[part]()
