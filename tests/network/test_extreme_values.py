import numpy as np
import polars as pl
import pytest

import faultwise as fw
from faultwise.network import Node, write_network
from tests.filtering import plants

HUGIN = 'net { %s } node a { states = ("x" "y"); } potential (a) { data = (%s); }'


@pytest.mark.parametrize("suffix", [".bif", ".xmlbif", ".net", ".xdsl"])
@pytest.mark.parametrize(
    ("value", "message"),
    [("nan", "holds nan"), ("inf", "holds inf"), ("1e999", "holds inf"), ("-inf", "holds -inf")],
)
def test_a_number_that_is_not_finite_is_named_with_its_row(tmp_path, suffix, value, message):
    write_network(plants.shared_alarm(error=0.125).first, path := tmp_path / f"plant{suffix}")
    path.write_text(path.read_text().replace("0.125", value, 1))
    named = f"'alarm': the row for A=ok, B=ok {message}|line 25.* {value};' is not valid BIF"
    with pytest.raises(fw.FaultwiseError, match=named):
        fw.read_network(path)


@pytest.mark.parametrize("header", ["", 'HR_Compile_Approximate = "0";'])
@pytest.mark.parametrize(
    ("weights", "message"), [("1e308 1e308", "sums to inf"), ("1e999 1", "holds inf")]
)
def test_weights_that_overflow_are_refused(tmp_path, header, weights, message):
    (path := tmp_path / "plant.net").write_text(HUGIN % (header, weights))
    with pytest.raises(fw.FaultwiseError, match=message):
        fw.read_network(path)


def test_a_whole_number_past_any_float_is_refused():
    with pytest.raises(fw.FaultwiseError, match="its cost must be a number"):
        Node("a", ("x", "y"), [0.5, 0.5], cost=10**400)


@pytest.mark.parametrize("tiny", [5e-324, 1e-310, 1e-200])
@pytest.mark.parametrize("method", ["exact", "factored", "mixture", "particle"])
def test_the_smallest_probabilities_give_no_nan(tmp_path, tiny, method):
    write_network(plants.shared_alarm(tiny, tiny), path := tmp_path / "plant.bif")
    network = fw.read_network(path)
    log = pl.DataFrame({"alarm": ["on", "off", "off", "on"], "check": ["on", "on", "off", "off"]})
    monitor, circuit = fw.Monitor(network, method), fw.compile(network.first)
    for row in log.to_dicts():
        for answer in (monitor.step(row), circuit.query(row)):
            assert np.sum(answer.probabilities) == pytest.approx(len(answer))
