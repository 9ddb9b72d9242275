"""The ontology paper's Table 1 and evaluation, and what the default prior does to likelihood.

python -m benchmarks.ontology [table] [reading] [loss] [likelihood] [--help]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from scipy.stats import t as student

import faultwise as fw
from benchmarks.measure import DATA, cpu_seconds, show
from faultwise.learning import log_likelihood
from faultwise.learning.likelihood import encode
from faultwise.ontology import PriorOptions, read_equipment

TURBINE_ONTOLOGY = DATA / "ontologies" / "WindTurbineOntology-1.3.ttl"
BINDINGS = DATA / "la-haute-borne" / "bindings.csv"
GEARBOX_INLET, NACELLE = "Git_avg", "Yt_avg"
FOLDS, BINS = 10, 3
THRESHOLDS = (0.2, 0.45, 0.8)

# The paper's Figure 2 is lost. This graph gives every score that the paper states.
FIGURE_2 = {
    "<https://w3id.org/def/saref4bldg#contains>": {
        "Nacelle": "Gearbox MainBearing",
        "Gearbox": "Inlet",
    },
    "<https://w3id.org/seas/hasSubSystem>": {
        "Gearbox": "GearBearing1 GearBearing2",
        "Nacelle": "Generator",
        "Generator": "Stator GenBearing1 GenBearing2",
        "WindTurbine": "Nacelle Converter",
    },
    "<https://w3id.org/seas/connectedTo>": {"MainBearing": "Hub"},
}
TABLE_1 = [
    ("Nacelle", "Gearbox", 1),
    ("Inlet", "Gearbox", 1),
    ("MainBearing", "Nacelle", 1),
    ("Converter", "WindTurbine", 0.83),
    ("GearBearing1", "Gearbox", 0.83),
    ("GearBearing2", "Gearbox", 0.83),
    ("Hub", "MainBearing", 0.71),
    ("Inlet", "Nacelle", 0.5),
    ("MainBearing", "Gearbox", 0.5),
    ("Inlet", "GearBearing1", 0.45),
    ("Inlet", "GearBearing2", 0.45),
    ("Nacelle", "GearBearing1", 0.45),
    ("Nacelle", "GearBearing2", 0.45),
    ("Stator", "GenBearing1", 0.42),
    ("Stator", "GenBearing2", 0.42),
    ("Stator", "Nacelle", 0.42),
    ("GenBearing1", "Nacelle", 0.42),
    ("MainBearing", "GenBearing1", 0.29),  # from the text of its section 4.3
]


def table_1_scores():
    lines = [
        "@prefix : <urn:turbine:> . @prefix owl: <http://www.w3.org/2002/07/owl#> .",
        "@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .",
    ]
    lines += [
        f":{whole} rdfs:subClassOf "
        f"[ a owl:Restriction ; owl:onProperty {relation} ; owl:someValuesFrom :{part} ] ."
        for relation, wholes in FIGURE_2.items()
        for whole, parts in wholes.items()
        for part in parts.split()
    ]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "figure-2.ttl")
        path.write_text("\n".join(lines))
        ontology = fw.read_ontology(path)
    return [ontology.dependence(first, second) for first, second, _ in TABLE_1]


def table(_):
    rows = [(*row, round(ours, 2)) for row, ours in zip(TABLE_1, table_1_scores(), strict=True)]
    show("Table 1 (target: all equal)", ("first", "second", "paper", "ours"), rows)


def reading(_):
    rows = []
    for path in (TURBINE_ONTOLOGY, DATA / "ontologies" / "soda_brick.ttl"):
        seconds = cpu_seconds(lambda path=path: fw.read_ontology(path).dependences())
        ours, published = fw.read_ontology(path), fw.read_ontology(path, infer=False)
        rows.append(
            (path.name, len(ours.components), len(ours.links), len(published.links), seconds)
        )
    header = ("file", "components", "links", "by the paper's query", "seconds")
    show("Reading, and every pair's dependence (target: under 1 s)", header, rows)
    readings = [fw.read_ontology(TURBINE_ONTOLOGY, infer=infer) for infer in (True, False)]
    rows = [
        (bearing, *(ontology.dependence(bearing, "plt:Generator") for ontology in readings))
        for bearing in ("plt:DriveEndBearing", "plt:NonDriveEndBearing")
    ]
    show("Dependence on the generator (target: above 0)", ("", "ours", "the paper's query"), rows)


def knowledge(**options):
    return read_equipment(TURBINE_ONTOLOGY, BINDINGS, options=PriorOptions(**options)).knowledge


def cross_validations(arguments):
    """For each size and kind of fold, the (train, test) pairs of rows drawn from the whole log."""
    columns = read_equipment(TURBINE_ONTOLOGY, BINDINGS).columns
    log = pl.read_parquet(DATA / "la-haute-borne" / f"{arguments.turbine}.parquet")
    log = log.sort("Date_time").select(columns).drop_nulls()
    for size in arguments.sizes:
        rng = np.random.default_rng(arguments.seed)
        rows = log[np.sort(rng.permutation(len(log))[:size])]
        blocks = np.arange(len(rows)) * FOLDS // len(rows)
        for kind, fold in (("shuffled", rng.permutation(blocks)), ("blocked", blocks)):
            splits = [(rows.filter(fold != at), rows.filter(fold == at)) for at in range(FOLDS)]
            yield len(rows), kind, splits


def expected_loss(network, test, target):
    """The share of rows in which the target's likeliest class, given all else, is wrong."""
    codes = dict(zip(network.by_name, encode(network, test), strict=True))
    tried = codes | {target: np.arange(len(network[target].states))[:, None]}
    joint = 1.0
    for node in network:
        joint = joint * node.table[tuple(tried[name] for name in (*node.parents, node.name))]
    return np.mean(joint.argmax(axis=0) != codes[target])


def judged(splits, method, known):
    """Fold by fold: both losses, the held-out log-likelihood of a row, and seconds to learn."""
    figures = []
    for train, test in splits:
        start = time.process_time()
        network = fw.learn_network(train, method, bins=BINS, knowledge=known)
        seconds = time.process_time() - start
        losses = (expected_loss(network, test, target) for target in (GEARBOX_INLET, NACELLE))
        figures.append((*losses, log_likelihood(network, test), seconds))
    return np.array(figures)


def verdict(gains):
    """A paired, two-sided t-test over the folds, at 5%."""
    margin = student.ppf(0.975, FOLDS - 1) * gains.std(ddof=1) / np.sqrt(FOLDS)
    if abs(gains.mean()) <= margin + 1e-9:
        return ""
    return "better" if gains.mean() > 0 else "WORSE"


def loss(arguments):
    settings = {"none": None, "default": knowledge()} | {
        f"scenario {scenario}, k = {k}": knowledge(scenario=scenario, threshold=k)
        for scenario in (1, 2)
        for k in THRESHOLDS
    }
    rows = []
    for size, kind, splits in cross_validations(arguments):
        if not rows:
            judged(splits[:1], "hill-climb", None)  # so that no run time includes compiling
        results = {name: judged(splits, "hill-climb", known) for name, known in settings.items()}
        for name, figures in results.items():
            gains = (figures - results["none"])[:, :3] * [-1, -1, 1]
            means = figures.mean(axis=0)
            cells = [f"{means[at]:.3f} {verdict(gains[:, at])}".strip() for at in range(3)]
            rows.append((size, kind, name, *cells, 1000 * means[3]))
    header = ("rows", "folds", "ontology", "inlet loss", "nacelle loss", "log-likelihood", "ms")
    title = "The paper's evaluation, by hill climbing; words mark significant changes from none"
    show(f"{title} ({arguments.turbine})", header, rows)


def likelihood(arguments):
    rows, default = [], knowledge()
    for size, kind, splits in cross_validations(arguments):
        for method in arguments.methods:
            plain, informed = (judged(splits, method, known)[:, 2] for known in (None, default))
            gains = informed - plain
            rows.append((size, kind, method, plain.mean(), gains.mean(), verdict(gains) or "same"))
    header = ("rows", "folds", "search", "with no ontology", "gain", "t-test")
    show(f"Held-out log-likelihood, {arguments.turbine} (target: never WORSE)", header, rows)


def main():
    parts = {part.__name__: part for part in (table, reading, loss, likelihood)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--turbine", default="R80711", choices=("R80711", "R80721"))
    parser.add_argument("--sizes", nargs="+", type=int, default=(200, 1000, 10_000, 40_000))
    parser.add_argument("--methods", nargs="+", default=("hill-climb", "immune"))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        parts[name](arguments)


if __name__ == "__main__":
    main()
