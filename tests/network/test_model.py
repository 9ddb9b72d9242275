import numpy as np
import pytest

from faultwise import FaultwiseError
from faultwise.network import DynamicNetwork, Network, Node, check_table_size

STATES = ("on", "off")
ROOT = Node("a", STATES, [0.5, 0.5])


def child(table=((0.9, 0.1), (0.2, 0.8)), name="b", parents=("a",), **details):
    return Node(name, STATES, table, parents, **details)


def test_a_rounded_row_is_renormalised():
    network = Network([Node("a", ("x", "y", "z"), [0.3333] * 3)])
    assert network["a"].table == pytest.approx([1 / 3] * 3, abs=1e-15)


@pytest.mark.parametrize(
    ("row", "cause"),
    [((0.2, 0.7), "sums to 0.9"), ((1.1, -0.1), "has a negative"), ((np.nan, 1), "holds nan")],
)
def test_a_bad_row_is_named(row, cause):
    with pytest.raises(FaultwiseError, match=f"node 'b': the row for a=off {cause}"):
        Network([ROOT, child([(0.9, 0.1), row])])


def test_a_table_with_other_parents_than_the_graph_shows_both_lists():
    nodes = [ROOT, child(), Node("c", STATES, [0.5, 0.5])]
    assert Network.from_graph([("a", "b")], nodes).arcs == [("a", "b")]
    with pytest.raises(FaultwiseError, match=r"parents \['a'\], but the graph gives it \['c'\]"):
        Network.from_graph([("c", "b")], nodes)


def test_five_parents_of_twenty_states_are_refused_by_size():
    with pytest.raises(FaultwiseError, match="64,000,000 numbers, past the limit"):
        check_table_size("x", [20] * 6)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: [ROOT, ROOT], "node 'a' twice"),
        (lambda: [ROOT, child(parents=("aa",))], "parent 'aa', which is no node; did you mean 'a'"),
        (lambda: [ROOT, child([0.5, 0.5])], r"shape \(2,\).*\['a'\].*need \(2, 2\)"),
        (lambda: [child(), child(name="a", parents=("b",))], "b -> a -> b form a cycle"),
        (lambda: [Node("a", ("x", "x"), [0.5, 0.5])], "state 'x' twice"),
        (lambda: [child([[1], [0.5, 0.5]])], "numbers in even rows"),
        (lambda: [child(faults=("of",))], "no state 'of'; did you mean 'off'"),
        (lambda: [child(edges=(1, 2))], "2 thresholds, but on, off need 1"),
        (lambda: [child(edges=(2, 1))], "must be finite and rise"),
        (lambda: [child(cost=-1)], "cost must be 0 or more"),
    ],
)
def test_a_malformed_network_is_refused(make, message):
    with pytest.raises(FaultwiseError, match=message):
        Network(make())


def test_both_slices_need_the_same_nodes_and_states():
    with pytest.raises(FaultwiseError, match="only one slice has b"):
        DynamicNetwork(Network([ROOT]), Network([ROOT, child()]))
    with pytest.raises(FaultwiseError, match="on, off in slice 0, but off, on later"):
        DynamicNetwork(Network([ROOT]), Network([Node("a", ("off", "on"), [0.5, 0.5])]))


def test_a_picture_shows_each_node_by_its_label_or_name():
    later = Network([Node("a", STATES, np.eye(2), previous=("a",)), child(label="Oil & gas")])
    picture = DynamicNetwork(Network([ROOT, child()]), later).draw().text
    assert "Oil &amp; gas" in picture
    assert "dash" in picture
