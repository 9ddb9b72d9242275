import math
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import numpy as np
import pytest

import faultwise as fw
from faultwise.circuit import Circuit, ImpossibleEvidenceError, TooLargeError, circuit_size, queries
from faultwise.network import DynamicNetwork, Network, Node
from tests.circuit import naive


@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize("ask", [Circuit.query, Circuit.query_once])
def test_posteriors_and_evidence_probability_equal_enumeration(ask, soft):
    for seed in range(40):
        network = naive.random_network(seed)
        evidence = naive.random_evidence(network, seed, soft)
        masses, answer = naive.joint(network, evidence), ask(fw.compile(network), evidence)
        found = [p for posterior in answer.values() for p in posterior.values()]
        np.testing.assert_allclose(found, naive.all_marginals(network, masses), atol=1e-12)
        assert answer.probability == pytest.approx(masses.sum())
        assert answer.surprise == pytest.approx(-math.log2(masses.sum()))


def test_a_tree_that_was_annealed_gives_the_same_posteriors():
    rng = np.random.default_rng(0)
    nodes = []
    for at in range(17):
        parents = tuple(f"n{parent}" for parent in rng.permutation(at)[:5])
        nodes.append(Node(f"n{at}", ("a", "b"), rng.dirichlet([1, 1], [2] * len(parents)), parents))
    network, evidence = Network(tuple(nodes)), {"n16": "a", "n9": "b"}
    expected = naive.all_marginals(network, naive.joint(network, evidence))
    np.testing.assert_allclose(fw.compile(network).query(evidence).probabilities, expected)


def test_soft_evidence_on_an_even_prior_is_the_posterior():
    circuit = fw.compile(naive.two_parts())
    for weights in ([0.8, 0.2], {"heads": 8e-310, "tails": 2e-310}, np.array([8e300, 2e300])):
        assert circuit.query({"coin": weights})["coin"] == pytest.approx(
            {"heads": 0.8, "tails": 0.2}
        )


def test_raw_numbers_loose_spellings_and_gaps_are_understood():
    circuit = fw.compile(naive.two_parts())
    assert circuit.query({"Volts": 9.5, "lamp": math.nan})["battery"]["flat"] == pytest.approx(1)
    assert circuit.query()["battery"] == circuit.query({})["battery"]


def test_hundreds_of_rare_readings_do_not_underflow():
    answer = fw.compile(naive.many_sensors(400)).query({f"sensor{n}": "alarm" for n in range(400)})
    assert answer["part"]["ok"] == pytest.approx(2.0**-400, rel=1e-9, abs=0)
    assert answer.log_probability == pytest.approx(math.log(0.5) + 400 * math.log(0.002))


def test_impossible_evidence_names_only_the_conflict():
    evidence = {"coin": "heads", "bulb": "ok", "lamp": "dark", "volts": [0, 0.3]}
    with pytest.raises(
        ImpossibleEvidenceError, match="out bulb=ok, lamp=dark, volts=>=11 together"
    ):
        fw.compile(naive.two_parts()).query(evidence)


def test_asia_with_either_but_neither_names_the_conflict(shared_data):
    circuit = fw.compile(fw.read_network(shared_data / "networks" / "asia.bif"))
    with pytest.raises(fw.FaultwiseError, match="tub=no, lung=no, either=yes"):
        circuit.query({"either": "yes", "lung": "no", "tub": "no", "smoke": "yes"})


@pytest.mark.parametrize(
    ("evidence", "message"),
    [
        ({"lamb": "lit"}, "did you mean 'lamp'"),
        ({"lamp": "darc"}, "did you mean 'dark'"),
        ({"lamp": [1, 2, 3]}, "needs 2 weights"),
        (["lamp"], "must map nodes to states"),
    ],
)
def test_bad_evidence_says_how_to_mend_it(evidence, message):
    with pytest.raises(fw.FaultwiseError, match=message):
        fw.compile(naive.two_parts()).query(evidence)


def test_an_answer_is_a_mapping_that_later_queries_leave_alone():
    circuit = fw.compile(naive.two_parts())
    answer = circuit.query({"lamp": "dark"})
    circuit.query({"lamp": "lit"})
    assert list(answer) == ["bulb", "battery", "lamp", "volts", "coin"]
    assert answer["lamp"] == {"lit": 0, "dark": 1}
    assert answer.get("fuse") is None
    assert "battery  ok 0.2857  flat 0.7143" in repr(answer)
    with pytest.raises(KeyError, match="did you mean 'bulb'"):
        answer["bulbs"]


def test_circuits_and_answers_can_go_to_another_process():
    circuit = fw.compile(naive.two_parts())
    answer = circuit.query({"lamp": "dark"})
    assert pickle.loads(pickle.dumps(circuit)).query({"lamp": "dark"}) == answer
    assert pickle.loads(pickle.dumps(answer)) == answer


def test_threads_can_share_a_circuit():
    circuit = fw.compile(naive.two_parts())
    cases = [{"lamp": "dark"}, {"lamp": "lit"}, {"coin": [1, 3]}] * 300
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(circuit.query, cases)) == list(map(circuit.query, cases))


def test_much_use_brings_straight_line_code_with_the_same_answers(monkeypatch):
    made, straight_line = [], queries.straight_line
    monkeypatch.setattr(queries, "straight_line", lambda p: made.append(p) or straight_line(p))
    circuit = fw.compile(naive.two_parts())
    first = circuit.query({"lamp": "dark"})
    assert not made
    for _ in range(queries.BREAK_EVEN_RUNS):
        circuit.query({})
    assert len(made) == 1
    np.testing.assert_allclose(circuit.query({"lamp": "dark"}).probabilities, first.probabilities)


def test_a_circuit_past_the_limit_is_refused_with_its_size_and_the_alternative():
    roots = [Node(f"r{at}", ("a", "b"), [0.5, 0.5]) for at in range(45)]
    table = np.full((2, 2, 2), 0.5)
    pairs = [
        Node(a.name + b.name, ("a", "b"), table, (a.name, b.name))
        for a, b in combinations(roots, 2)
    ]
    network = Network((*roots, *pairs))
    with pytest.raises(
        TooLargeError, match=r'needs over [\d,]+ table.*method="sampling"'
    ) as refusal:
        fw.compile(network)
    assert refusal.value.size == circuit_size(network) > 2**44


def test_what_cannot_be_compiled_is_named():
    network = naive.two_parts()
    with pytest.raises(fw.FaultwiseError, match="is dynamic; follow it with Monitor"):
        fw.compile(DynamicNetwork(network, network))
    with pytest.raises(fw.FaultwiseError, match="use read_network first"):
        fw.compile("alarm.bif")
    with pytest.raises(fw.FaultwiseError, match="'exact' or 'sampling', not 'fast'"):
        fw.compile(network, "fast")


def test_an_exact_query_loads_neither_numba_nor_a_table_library():
    script = (
        "import sys, faultwise as fw; from faultwise.network import Network, Node;"
        "fw.compile(Network([Node('a', ['x', 'y'], [0.5, 0.5])])).query({'a': 'x'});"
        "print({'numba', 'polars', 'pandas'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
