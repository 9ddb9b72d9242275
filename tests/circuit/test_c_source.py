import ctypes

import numpy as np
import pytest

import faultwise as fw
from faultwise.network import Network, Node
from tests.circuit import naive
from tests.filtering.compiled_c import built, needs_cc

pytestmark = needs_cc


def build(circuit, folder):
    source = circuit.to_c("plant")
    assert source.isascii()
    library = built(source, folder)
    library.plant_query.restype = ctypes.c_double
    return library


@pytest.mark.parametrize("seed", range(4))
def test_the_c_gives_the_same_answers_as_python(seed, tmp_path):
    network = naive.random_network(seed)
    circuit, rng = fw.compile(network), np.random.default_rng(seed)
    evidence = {node.name: rng.random(len(node.states)) for node in network}
    likelihood = np.concatenate(list(evidence.values()))
    posterior = np.empty_like(likelihood)
    found = build(circuit, tmp_path).plant_query(likelihood.ctypes, posterior.ctypes)
    answer = circuit.query(evidence)
    assert found == pytest.approx(answer.probability)
    np.testing.assert_allclose(posterior, answer.probabilities)


def test_the_c_reports_impossible_evidence(tmp_path):
    library = build(fw.compile(naive.two_parts()), tmp_path)
    blown_but_lit, posterior = np.array([0.0, 1, 1, 1, 1, 0, 1, 1, 1, 1]), np.full(10, 7.0)
    assert library.plant_query(blown_but_lit.ctypes, posterior.ctypes) == 0
    assert set(posterior) == {7}


def test_names_stay_text(tmp_path):
    names = ['*/ "; int x; /*', "line\n#error\\", "??/", "Öl 1", "%s"]
    network = Network(tuple(Node(name, ("a", "b"), [0.5, 0.5]) for name in names), names[0])
    library = build(fw.compile(network), tmp_path)
    stored = (ctypes.c_char_p * len(names)).in_dll(library, "plant_node_names")
    assert [name.decode() for name in stored] == names
    with pytest.raises(fw.FaultwiseError, match="is no C name"):
        fw.compile(network).to_c("a;b")
