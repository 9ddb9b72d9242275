import numpy as np
import pandas as pd
import polars as pl
import pytest

from faultwise import FaultwiseError
from faultwise.logs.cells.states import UNSEEN
from faultwise.network import MISSING, Encoder, Node


def node(*states, name="x", **details):
    return Node(name, states, np.full(len(states), 1 / len(states)), **details)


def state(reading, value):
    return Encoder([reading]).readers[0](value)


@pytest.mark.parametrize(
    ("states", "value", "expected"),
    [
        (("LOW", "HIGH"), " high ", 1),
        (("stuck_open", "ok"), "Stuck open", 0),
        (("1", "0"), 0, 1),
        (("1", "0"), "1.0", 0),
        (("1", "0"), np.float32(1), 0),
        (("1", "0"), False, 1),
        (("TRUE", "FALSE"), True, 0),
        (("TRUE", "FALSE"), np.False_, 1),
        (("no", "yes"), "1", 1),
        (("LOW", "HIGH"), 1, UNSEEN),
        (("1", "2"), "yes", UNSEEN),
        (("4_5", "5"), 45, UNSEEN),
        (("open", "shut"), "stuck", UNSEEN),
        (("open", "shut"), None, MISSING),
        (("open", "shut"), float("nan"), MISSING),
        (("open", "shut"), pd.NA, MISSING),
        (("open", "shut"), "Bad", MISSING),
        (("good", "bad"), "Bad", 1),
        (("None", "Some"), "none", 0),
        (("None", "Some"), None, MISSING),
        (("mw", "MW"), "MW", 1),
        (("mw", "MW"), "Mw", UNSEEN),
    ],
)
def test_a_value_finds_its_state(states, value, expected):
    assert state(node(*states), value) == expected


def test_thresholds_turn_numbers_into_states():
    volts = node("ok", "bad", edges=(24, 30), bands=("bad", "ok", "bad"))
    values = [23.9, 24, "27.4", 30, "ok", "#VALUE!", float("inf")]
    assert [state(volts, value) for value in values] == [1, 0, 0, 1, 0, MISSING, MISSING]


def test_aliases_give_a_logs_own_words():
    assert state(node("off", "on", aliases=(("RUN", "on"),)), "run") == 1


def test_a_unit_may_be_on_one_side_but_must_not_differ():
    encoder = Encoder([node("low", "high", column="Flow [l/s]", edges=(5,))])
    assert [encoder.positions(key) for key in ("flow", "x (l/s)", "Flow [gpm]")] == [[0], [0], []]
    assert "did you mean 'Flow [l/s]'" in encoder.slip("Flow [gpm]")


def test_a_node_takes_numbers_as_names_and_a_mapping_as_aliases():
    valve = node(0, 1, name=7, aliases={"on": 1})
    assert Encoder([valve]).encode({"7": "ON"}).hard == {0: 1}


def test_soft_evidence_from_pandas_goes_by_its_index():
    weights = pd.Series({"shut": 0.2, "open": 0.8})
    assert Encoder([node("open", "shut")]).encode({"x": weights}).soft[0].tolist() == [0.8, 0.2]


def test_one_column_can_feed_two_nodes():
    low = node("yes", "no", name="low", column="Bus V", edges=(24,))
    high = node("no", "yes", name="high", column="Bus V", edges=(30,))
    encoder = Encoder([low, high])
    assert encoder.encode({"bus v": 27.4}).hard == {0: 1, 1: 0}
    assert encoder.encode({"high": "yes"}).hard == {1: 1}
    assert encoder.encode_table(pl.DataFrame({"Bus V": [31]})).codes.tolist() == [[1], [1]]


def test_an_unknown_value_is_missing_and_reported():
    encoder = Encoder([node("open", "shut")])
    evidence = encoder.encode({"x": "stuck", "time": 3})
    assert (evidence.hard, evidence.unused) == ({}, ["time"])
    assert "no state 'stuck'" in evidence.unknown[0]
    with pytest.raises(FaultwiseError, match="did you mean 'open'"):
        encoder.encode({"x": "opne"}, strict=True)
    with pytest.raises(FaultwiseError, match="column 'x', row 2: node 'x' has no state 'stuck'"):
        encoder.encode_table(pd.DataFrame({"x": ["open", "stuck"]}), strict=True)


def test_soft_evidence_comes_in_order_or_by_state():
    encoder = Encoder([node("open", "shut")])
    assert encoder.encode({"x": (0.8, 0.2)}).soft[0].tolist() == [0.8, 0.2]
    assert encoder.encode({"x": {"SHUT": 3}}).soft[0].tolist() == [0, 3]
    for weights in ([1], [0, 0], [-1, 2], [np.nan, 1], ["a", "b"]):
        with pytest.raises(FaultwiseError, match="needs 2 weights"):
            encoder.encode({"x": weights})


def test_two_columns_for_one_node_are_refused():
    with pytest.raises(FaultwiseError, match="both name the node"):
        Encoder([node("a", "b", name="Pump")]).encode_table(
            pl.DataFrame({"pump": ["a"], "PUMP": ["b"]})
        )


LONG = ("a_state_with_a_long_name", "a_state_with_a_long_nave", "a_state_", "é", "a")
TEXT = [*LONG, "A", "a_state", "a_state_with", "", "Bad", None]
CASES = [
    (
        node(*LONG),
        TEXT,
        [pl.String, pl.Categorical, pl.Enum(TEXT[:-1])],
        ["str", object, "category"],
    ),
    (node("on", "off"), ["on", "off"], [pl.String], ["str", "string[python]"]),
    (node("2", "0", "1"), [0, 1, 2, 3], [pl.Int8, pl.UInt64], ["int64", "uint64", "category"]),
    (node("-1", "900"), [-1, 900, 5], [pl.Int64], ["int16"]),
    (node("0", "1"), [0, 1, None], [pl.Int64, pl.Float32], ["Int64", "float64", object]),
    (node("yes", "no"), [True, False], [pl.Boolean], [bool]),
    (node("yes", "no"), [True, False, None], [pl.Boolean], ["boolean", object]),
    (node("0.1", "0.2"), [0.1, 0.2, 0.3], [pl.Float32, pl.Float64], ["float32"]),
    (node("c", "b", "a", edges=(0.7, 2)), [0.1, 0.7, 2.0, None], [pl.Float32], ["float64"]),
    (node("c", "b", "a", edges=(0.7, 2)), ["0.1", "5", "b", "Bad", "?!"], [pl.String], ["str"]),
    (node(*"abcdefghijklmnop", edges=range(15)), [-1, 3, 40], [pl.Int32], ["int32"]),
    (node("a", "b"), [None], [pl.Null, pl.String], [object, "str"]),
]


@pytest.mark.parametrize("rows", [0, 40, 2600])
@pytest.mark.parametrize(("reading", "pool", "polars_types", "pandas_types"), CASES)
def test_a_column_is_encoded_as_its_cells_are(reading, pool, polars_types, pandas_types, rows):
    picks = np.random.default_rng(0).integers(len(pool), size=rows + 3)
    values = [pool[pick] for pick in picks]
    expected = np.array([state(reading, value) for value in pool])[picks[3:]]
    tables = [pl.DataFrame({"x": pl.Series(values, dtype=kind)})[3:] for kind in polars_types]
    for kind in pandas_types:
        whole = pd.DataFrame({"x": pd.Series(values, dtype=kind)})
        tables.append(pd.concat([whole[3:20], whole[20:]]))
    for table in tables:
        encoded = Encoder([reading]).encode_table(table)
        assert encoded.codes[0].tolist() == np.maximum(expected, MISSING).tolist()
        assert encoded.flagged.tolist() == (expected == UNSEEN).tolist()


def test_a_file_is_encoded_as_its_frame_is(tmp_path):
    (tmp_path / "log.csv").write_text("Volts [V];gap;Grade\n27,4;0;None\nBad;;01\n3,5;1;TRUE\n")
    nodes = [
        node("low", "high", name="volts", edges=(24,)),
        node("0", "1", name="gap"),
        node("TRUE", "01", "None", name="grade"),
    ]
    encoded = Encoder(nodes).encode_table(tmp_path / "log.csv", strict=True)
    assert encoded.codes.tolist() == [[1, -1, 0], [0, -1, 1], [2, 1, 0]]
