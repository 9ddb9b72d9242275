import math
import pickle
from itertools import combinations

import numpy as np
import polars as pl
import pytest

import faultwise as fw
from faultwise.circuit import ImpossibleEvidenceError, TooLargeError, compiler, dense, queries
from faultwise.circuit.queries import DeferredCircuit, DenseCircuit
from faultwise.circuit.sampling import sample
from faultwise.network import Network, Node
from tests.circuit import naive


@pytest.fixture
def all_dense(monkeypatch):
    monkeypatch.setattr(compiler, "SIZE_LIMIT", 0)
    monkeypatch.setattr(dense, "_TERMS_AT_ONCE", 8)


def linked_in_pairs(count, states=2):
    """Roots with a child for each pair of them, so that one cluster holds them all."""
    random, names = np.random.default_rng(0), tuple(map(str, range(states)))
    roots = [Node(f"r{at}", names, np.full(states, 1 / states)) for at in range(count)]
    pairs = [
        Node(a.name + b.name, ("a", "b"), random.dirichlet([1, 1], (states,) * 2), (a.name, b.name))
        for a, b in combinations(roots, 2)
    ]
    return Network((*roots, *pairs))


@pytest.mark.parametrize("in_logs", [False, True])
def test_posteriors_and_the_likeliest_world_equal_enumeration(all_dense, in_logs):
    for seed in range(60):
        network = naive.random_network(seed, count=1 + seed % 10)
        evidence, circuit = naive.random_evidence(network, seed), fw.compile(network)
        assert isinstance(circuit, DenseCircuit)
        masses, logs = naive.joint(network, evidence), circuit._index.log_indicators(evidence)
        answer = circuit._solve_in_logs(logs) if in_logs else circuit.query(evidence)
        assert answer.probabilities == pytest.approx(naive.all_marginals(network, masses))
        assert answer.probability == pytest.approx(masses.sum())
        best = circuit.explain(evidence)
        world = tuple(node.index(best.states[node.name]) for node in network)
        assert masses[world] == pytest.approx(masses.max())
        assert best.probability == pytest.approx(masses.max() / masses.sum())


def test_a_deferred_circuit_answers_alike_before_and_after_it_makes_its_program(monkeypatch):
    network = naive.random_network(3, count=9)
    plain, cases = fw.compile(network), [naive.random_evidence(network, at) for at in range(60)]
    monkeypatch.setattr(compiler, "DEFERRED_SIZES", range(10**6))
    circuit = pickle.loads(pickle.dumps(fw.compile(network)))
    assert isinstance(circuit, DeferredCircuit)
    for done, case in enumerate(cases):
        assert circuit.query(case).probabilities == pytest.approx(
            plain.query(case).probabilities[:]
        )
        assert ("_compiled" in vars(circuit)) == (done >= queries._BREAK_EVEN_QUERIES)
    table = pl.DataFrame({network.nodes[0].name: [network.nodes[0].states[0], None]})
    assert fw.compile(network).query_batch(table).equals(plain.query_batch(table))
    assert fw.compile(network).to_c() == plain.to_c()
    assert circuit.explain(cases[0]).probability == pytest.approx(
        plain.explain(cases[0]).probability
    )


def test_rare_evidence_is_answered_and_impossible_evidence_is_named(all_dense):
    answer = fw.compile(naive.many_sensors(400)).query({f"sensor{n}": "alarm" for n in range(400)})
    assert answer["part"]["ok"] == pytest.approx(2.0**-400, rel=1e-9, abs=0)
    assert answer.log_probability == pytest.approx(math.log(0.5) + 400 * math.log(0.002))
    evidence = {"coin": "heads", "bulb": "ok", "lamp": "dark", "volts": [0, 0.3]}
    with pytest.raises(ImpossibleEvidenceError, match="bulb=ok, lamp=dark, volts=>=11 together"):
        fw.compile(naive.two_parts()).query(evidence)


def test_tables_and_advice_equal_the_programs(all_dense):
    network, dark = naive.two_parts(), {"lamp": "dark"}
    tables, program = (
        pickle.loads(pickle.dumps(fw.compile(network))),
        fw.compile(network, limit=999),
    )
    assert "dense tables" in repr(tables)
    assert "multiply-adds" in repr(program)
    cases = pl.DataFrame(
        {"lamp": ["dark", "lit", None, "dark"], "bulb": ["ok", "blown", "ok", "ok"]}
    )
    found, expected = (c.query_batch(cases, surprise=True, strict=False) for c in (tables, program))
    np.testing.assert_allclose(found.to_numpy(), expected.to_numpy())
    with pytest.raises(ImpossibleEvidenceError, match="row 2"):
        tables.query_batch(cases)
    tables.generate_code()
    assert tables.query_once(dark)["bulb"] == pytest.approx(program.query(dark)["bulb"])
    assert tables.explain(dark, ["bulb"]).states == program.explain(dark, ["bulb"]).states
    assert [t.node for t in tables.next_tests(dark)] == [t.node for t in program.next_tests(dark)]


def test_a_tree_past_the_limit_of_a_program_is_exact_by_default():
    network = linked_in_pairs(7, states=11)
    circuit = fw.compile(network)
    assert isinstance(circuit, DenseCircuit)
    part = Network(tuple(network[name] for name in ("r0", "r1", "r2", "r0r1", "r1r2", "r0r2")))
    evidence = {"r0r1": "a", "r1r2": "b", "r0r2": "a"}
    assert circuit.query(evidence)["r1"] == pytest.approx(fw.compile(part).query(evidence)["r1"])
    with pytest.raises(fw.FaultwiseError, match=r"no program or C; compile it with limit=\d+"):
        circuit.to_c()
    with pytest.raises(TooLargeError, match="past the limit of 10,000,000"):
        fw.compile(network, limit=10**7)


def test_tables_that_would_not_fit_in_memory_are_refused():
    with pytest.raises(TooLargeError, match="bytes, past the limit of 3,000,000,000"):
        fw.compile(linked_in_pairs(29))


@pytest.mark.parametrize("name", ["barley", "link", "munin1", "munin4"])
def test_the_largest_networks_are_exact_by_default(shared_data, name):
    network = fw.read_network(shared_data / "networks" / f"{name}.bif")
    world = dict(zip(network.by_name, sample(network, 1)[:, 0], strict=True))
    evidence = {node.name: node.states[world[node.name]] for node in network}
    chances = [n.table[tuple(world[v] for v in (*n.parents, n.name))] for n in network]
    answer = fw.compile(network).query(evidence)
    assert answer.log_probability == pytest.approx(np.log(chances).sum())
