import contextlib
import random
import re
import subprocess
import sys
from dataclasses import fields
from itertools import product

import numpy as np
import pytest

from faultwise import FaultwiseError
from faultwise.network import (
    DynamicNetwork,
    Encoder,
    Network,
    NetworkWarning,
    Node,
    formats,
    read_network,
    unroll,
    write_network,
)

SUFFIXES = [".bif", ".bifxml", ".net", ".xdsl"]

BIF = """// Öl
network "Two words" { property author "A; B"; }
variable a { type discrete [ 2 ] { <5, >=5/s }; property "position = (3, 4)" ; }
variable "b" { type discrete[3] { "p q" "table" "1.5" }; }
variable c { type discrete [2] {on, off}; }
probability ( a ) { table 0.25, /* half */ 7.5E-1; }
probability ( "b" "a" ) { table 0.1 0.2  0.3 0.3 // by state
  0.6 0.5; }
probability ( c | b, a ) { (table, <5) 1 0; default .5 .5; }
"""
XMLBIF = """<?xml version="1.0"?><!DOCTYPE BIF [<!ELEMENT BIF (NETWORK)*>]>
<BIF VERSION="0.3"><NETWORK><NAME>n</NAME>
<VARIABLE TYPE="nature"><NAME>a</NAME><OUTCOME>x</OUTCOME><OUTCOME>y</OUTCOME></VARIABLE>
<VARIABLE><NAME>b</NAME><OUTCOME>x</OUTCOME><OUTCOME>y</OUTCOME></VARIABLE>
<DEFINITION><FOR>b</FOR><GIVEN>a</GIVEN><TABLE>0.1 0.9 0.3 0.7</TABLE></DEFINITION>
<DEFINITION><FOR>a</FOR><TABLE>0.5 0.5</TABLE></DEFINITION>
</NETWORK></BIF>"""
HUGIN = """class plant { inputs = (); HR_Desc = "50% \\"done\\"; {so}";
  node a { states = ("" ""); subtype = interval; state_values = (0 24 infinity); }
  discrete node b { label = "B"; position = (1 2); states = ("x" "y"); }
  potential (a |) { data = (1 1); }
  potential (b | a) { data = (( 0.1 0.9 ) % a=0..24
                              ( 30 70 )); }
}"""
XDSL = """<smile version="1.0" id="n"><nodes>
<cpt id="a" diagtype="target"><state id="ok"/><state id="worn" fault="true"/>
  <state id="broken" fault="true"/><probabilities>0.7 0.2 0.1</probabilities></cpt>
<deterministic id="b"><state id="yes"/><state id="no"/><parents>a</parents>
  <resultingstates>no no yes</resultingstates></deterministic>
<noisymax id="c" diagtype="observation"><state id="loud"/><state id="soft"/><state id="none"/>
  <parents>a b</parents><strengths>1 2 0 0 1</strengths>
  <parameters>0.1 0.3 0.6 0.7 0.2 0.1 0 0 1 0.4 0.1 0.5 0 0 1 0.01 0.04 0.95</parameters></noisymax>
</nodes><observationcost><node id="c"><costs>5</costs></node></observationcost></smile>"""
PLATE = """<smile version="1.0" id="n"><nodes>
<cpt id="i" dynamic="anchor"><state id="x"/><state id="y"/>
  <probabilities>0.5 0.5</probabilities></cpt>
<cpt id="s"><state id="x"/><state id="y"/><probabilities>0.5 0.5</probabilities></cpt>
<cpt id="h" dynamic="plate"><state id="x"/><state id="y"/><parents>i s</parents>
  <probabilities>1 0 1 0 0 1 0 1</probabilities></cpt>
</nodes><dynamic numslices="5"><cpt id="h" order="1"><parents>h</parents>
  <probabilities>0.1 0.9 0.2 0.8 0.3 0.7 0.4 0.6</probabilities></cpt></dynamic></smile>"""
SAMPLES = [(".bif", BIF), (".xml", XMLBIF), (".net", HUGIN), (".xdsl", XDSL), (".xdsl", PLATE)]


@pytest.fixture
def read(tmp_path):
    def read_text(suffix, text):
        (tmp_path / f"model{suffix}").write_bytes(text.encode())
        return read_network(tmp_path / f"model{suffix}")

    return read_text


def assert_same(read, written, but=("position",)):
    assert read.name == written.name
    if isinstance(written, DynamicNetwork):
        read, written = unroll(read), unroll(written)
    assert read.by_name.keys() == written.by_name.keys()
    for node, field in product(written, fields(Node)):
        if field.name not in but:
            np.testing.assert_equal(getattr(read[node.name], field.name), getattr(node, field.name))


def test_bif_is_read_in_each_dialect(read):
    network = read(".bif", BIF)
    assert (network["a"].states, network["a"].position) == (("<5", ">=5/s"), (3, 4))
    assert network["b"].table.tolist() == [[0.1, 0.3, 0.6], [0.2, 0.3, 0.5]]
    assert network["c"].table[..., 0].tolist() == [[0.5, 0.5], [1, 0.5], [0.5, 0.5]]


def test_names_from_r_keep_their_spaces_and_dots(read):
    network = read(
        ".bif",
        """variable M. Work { type discrete [ 2 ] { very low, [1.5_2] }; }
        variable b { type discrete [ 2 ] { x, y }; property weight = None; }
        probability ( M. Work ) { table 0.5, 0.5; }
        probability ( b | M. Work ) { ([1.5_2]) 0.1, 0.9; (very low) 0.2, 0.8; }""",
    )
    assert network["M. Work"].states == ("very low", "[1.5_2]")
    assert (network["b"].table[:, 0].tolist(), network["b"].description) == ([0.2, 0.1], "")
    dotted = read(".net", HUGIN.replace("node b", "node b.c").replace("(b |", "(b.c |"))
    assert dotted["b.c"].parents == ("a",)


@pytest.mark.parametrize("seed", range(5))
def test_rows_read_at_once_equal_rows_read_one_by_one(read, seed):
    chance = random.Random(seed)
    rows = [f"({a}, {b}) {(p := chance.random())}, {1 - p};" for a, b in product("xyz", "xy")]
    chance.shuffle(rows)
    head = """variable a {type discrete [3] {x, y, z};} probability (a) {table 1 0 0;}
        variable b {type discrete [2] {x, y};} probability (b) {table 1 0;}
        variable c {type discrete [2] {x, y};} probability (c | a, b)"""
    text = f"{head} {{{''.join(rows)}}}"
    assert_same(read(".bif", text), read(".bif", text.replace(", ", " ")))
    uneven = ["(x, x) 1;", "(x, y) 0 1 0;", *(row for row in rows if row[1] != "x")]
    with pytest.raises(FaultwiseError, match="line 3: it has 1 numbers"):
        read(".bif", f"{head} {{{''.join(uneven)}}}")


def test_a_comment_sign_inside_a_property_or_quotes_is_text(read):
    text = BIF.replace('author "A; B"', "site = file://a/*b").replace('"p q"', '"p//q"')
    network = read(".bif", text)
    assert (network.description, network["b"].states[0]) == ("site = file://a/*b", "p//q")


def test_weights_that_hugin_saved_are_rescaled_as_hugin_does(read):
    saved = HUGIN.replace("inputs = ();", 'HR_Compile_Compress = "0";')
    with pytest.warns(NetworkWarning, match="rows of b do not sum to 1"):
        assert read(".net", saved.replace("30 70", ".25 1"))["b"].table[1].tolist() == [0.2, 0.8]


def test_written_properties_and_states_suit_other_tools(tmp_path):
    node = Node("a b", ("<5", ">=5", "1.5"), [1, 0, 0], faults=["<5"], label="x=y")
    write_network(Network([node]), tmp_path / "model.bifxml")
    text = (tmp_path / "model.bifxml").read_text()
    assert re.findall("<OUTCOME>(.*)</", text) == ["lt_5", "gt_eq_5", "x1_5"]
    assert {entry.count("=") for entry in re.findall("<PROPERTY>(.*)</", text)} == {1}


def test_a_repeated_row_may_agree_or_replace_a_uniform_one(read):
    repeated = BIF.replace("(table, <5) 1 0;", "(table,<5) .5 .5; (table,<5) 1 0; (table,<5) 1 0;")
    assert_same(read(".bif", repeated), read(".bif", BIF))


def test_xmlbif_and_hugin_tables_run_over_the_own_state_fastest(read):
    for suffix, text in ((".xml", XMLBIF), (".net", HUGIN)):
        assert read(suffix, text)["b"].table.tolist() == [[0.1, 0.9], [0.3, 0.7]]


def test_hugin_intervals_become_thresholds(read):
    network = read(".net", HUGIN)
    assert (network["a"].states, network["a"].edges) == (("0..24", "24..inf"), (24,))
    assert network.description == '50% "done"; {so}'


def test_agrums_dialects_are_understood(read):
    assert read(".net", HUGIN.replace('("x" "y")', "(x y )"))["b"].states == ("x", "y")
    static = re.sub(r'<dynamic.*</dynamic>| dynamic="\w+"', "", PLATE, flags=re.DOTALL)
    signed = static.replace(
        "</smile>", '<extensions><genie app="aGrUM 3.3.1"/></extensions></smile>'
    )
    assert read(".xdsl", static)["h"].parents == ("i", "s")
    assert read(".xdsl", signed)["h"].parents == ("s", "i")
    with pytest.raises(FaultwiseError, match="save it as BIF"):
        read(".xdsl", signed.replace("3.3.1", "4.0.0"))


def test_falling_and_point_intervals_find_their_states(read):
    text = XDSL.replace("<probabilities>", "<intervals>9 5 5 0</intervals><probabilities>")
    reader = Encoder(read(".xdsl", text)).readers[0]
    assert [reader(value) for value in (7, 5, 4)] == [0, 1, 2]


def test_genie_faults_costs_and_deterministic_nodes_are_read(read):
    network = read(".xdsl", XDSL)
    assert network["a"].faults == ("worn", "broken")
    assert network["b"].table.tolist() == [[0, 1], [0, 1], [1, 0]]
    assert (network["c"].cost, network["c"].role) == (5, "observation")


def test_noisy_max_is_the_strongest_of_independent_effects(read):
    by_a = [[0, 0, 1], [0.1, 0.3, 0.6], [0.7, 0.2, 0.1]]
    by_b, leak = [[0.4, 0.1, 0.5], [0, 0, 1]], [0.01, 0.04, 0.95]
    expected = np.zeros((3, 2, 3))
    for a, b, i, j, k in product(range(3), range(2), range(3), range(3), range(3)):
        expected[a, b, min(i, j, k)] += by_a[a][i] * by_b[b][j] * leak[k]
    np.testing.assert_allclose(read(".xdsl", XDSL)["c"].table, expected, atol=1e-15)


def test_a_noisy_or_of_forty_causes_becomes_an_equal_chain(read):
    states = '<state id="on"/><state id="off"/>'
    causes = [f"c{at}" for at in range(40)]
    roots = (f'<cpt id="{c}">{states}<probabilities>.1 .9</probabilities></cpt>' for c in causes)
    gate = (
        f'<noisymax id="y">{states}<parents>{" ".join(causes)}</parents><strengths>{"0 1 " * 40}'
        f"</strengths><parameters>{'.3 .7 0 1 ' * 40} .01 .99</parameters></noisymax>"
    )
    with pytest.warns(NetworkWarning, match="equal chain"):
        network = read(".xdsl", f"<smile><nodes>{''.join(roots)}{gate}</nodes></smile>")
    marginals = {}
    for node in network.parents_first:
        marginals[node.name] = node.table
        for parent in node.parents:
            marginals[node.name] = np.tensordot(marginals[parent], marginals[node.name], 1)
    assert marginals["y"][1] == pytest.approx(0.99 * 0.97**40)


def test_temporal_arcs_make_a_network_dynamic(read):
    network = read(".xdsl", PLATE)
    health = network.later["h"]
    assert network.first["h"].parents == ("i", "s")
    assert (health.previous, health.parents) == (("h",), ("s",))
    assert health.table[..., 0].tolist() == [[0.1, 0.3], [0.2, 0.4]]


@pytest.mark.parametrize(
    ("suffix", "text", "message"),
    [
        (".bif", BIF.replace("position = (3, 4)", "observed <5"), "a observed <5"),
        (".net", HUGIN.replace("data = (1 1);", "data = (1 1); experience = 9;"), "experience"),
        (".xdsl", XDSL.replace("</smile>", "<cases/></smile>"), "<cases>"),
    ],
)
def test_what_is_left_out_is_reported(read, suffix, text, message):
    with pytest.warns(NetworkWarning, match=message):
        read(suffix, text)


LAUGHS = '<!DOCTYPE BIF [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;">]><BIF>&b;</BIF>'
OUTSIDE = '<!DOCTYPE smile [<!ENTITY other SYSTEM "other.txt">]><smile>&other;</smile>'


@pytest.mark.parametrize(
    ("suffix", "text", "message"),
    [
        (".bif", "", "it has 0 nodes"),
        (".bif", BIF[:-3], "cut short"),
        (".bif", BIF.replace("variable c", "varable c"), "line 5, column 1"),
        (".bif", BIF.replace("[3]", "[4]"), r"declares 4 states but lists 3"),
        (".bif", BIF.replace("default .5 .5;", ""), r"no probabilities for \(p q, <5\)"),
        (".bif", BIF.replace("(table, <5)", "(tabel, <5)"), "line 9: 'b' has no state 'tabel'"),
        (".bif", BIF.replace("(table, <5)", "(table)"), r"\['table'\], but .* \['b', 'a'\]"),
        (".bif", BIF.replace("1 0;", "1 0; (table, <5) 0 1;"), "given before, with other values"),
        (".bif", BIF + "probability (a) {table 1 0;}", "table of 'a' twice"),
        (".xml", XMLBIF.replace("0.3 0.7", "0.3"), "3 numbers where its parents and states need 4"),
        (".xml", XMLBIF.replace("0.3 0.7", "0.3 O.7"), "'O.7' is not a number"),
        (".xml", XMLBIF.replace("nature", "decision"), "node 'a' is of the kind 'decision'"),
        (".xml", XDSL, "starts with <smile>"),
        (".xml", LAUGHS, "XML entity 'a'"),
        (".xdsl", OUTSIDE, "XML entity 'other'"),
        (".xdsl", XDSL.replace("deterministic", "equation"), "'b' is of the kind 'equation'"),
        (".xdsl", PLATE.replace('order="1"', 'order="2"'), "temporal arc of order 2"),
        (".xdsl", PLATE.replace("anchor", "terminal"), "terminal condition"),
        (".net", HUGIN.replace("discrete", "continuous"), "'b' is of the kind 'continuous'"),
        (".net", HUGIN.replace("data = (1 1)", "model_data = (Binomial(1, .5))"), "an expression"),
        (".net", HUGIN.replace("30 70", ".3 .6"), "sums to 0.9"),
        (".net", HUGIN.replace("  node a", "instance p : Pump () {}\nnode a"), "kind 'instance'"),
        (".csv", "", "names no network format"),
    ],
)
def test_a_refusal_names_the_file_and_the_true_reason(read, suffix, text, message):
    with pytest.raises(FaultwiseError, match=f"model{suffix}: .*{message}"):
        read(suffix, text)


def test_sizes_are_checked_before_a_default_row_is_spread(read):
    def text(children, parents):
        states = ", ".join(f"s{at}" for at in range(20))
        default = "default 1" + " 0" * 19
        given = {f"p{at}": "" for at in range(parents)}
        given |= {f"c{at}": " ".join(given) for at in range(children)}
        return "".join(
            f"variable {name} {{type discrete [20] {{{states}}};}} "
            f"probability ({name} | {above}) {{{default};}}"
            for name, above in given.items()
        )

    with pytest.raises(FaultwiseError, match="'c0' needs a table of 64,000,000"):
        read(".bif", text(1, 5))
    with pytest.raises(FaultwiseError, match="its tables need 320,000,080"):
        read(".bif", text(100, 4))


@pytest.mark.parametrize(
    ("limit", "suffix", "text"),
    [
        ("grammar.MAX_NODES", ".bif", BIF),
        ("toml.MAX_BYTES", ".toml", "name = 'plant'"),
        ("MAX_FILE_BYTES", ".bif", BIF),
        ("grammar.MAX_STATEMENTS", ".net", HUGIN),
        ("markup.MAX_ELEMENTS", ".xdsl", XDSL),
    ],
)
def test_a_file_past_a_limit_is_refused(read, monkeypatch, limit, suffix, text):
    monkeypatch.setattr(f"{formats.__name__}.{limit}", 1)
    with pytest.raises(FaultwiseError, match="past the limit"):
        read(suffix, text)


@pytest.mark.parametrize(("suffix", "text"), SAMPLES)
@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_line_endings_and_a_byte_order_mark_change_nothing(read, suffix, text, ending):
    assert_same(read(suffix.upper(), "\ufeff" + text.replace("\n", ending)), read(suffix, text))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_round_trip_keeps_every_name_and_field(tmp_path, suffix):
    odd = ('a "b"; }', "<&>%\n\\", "泵", "", "table", "1", "1.5", "a b", "a_b", "\x01")
    nodes = [
        Node(name or "x", odd, np.arange(10) / 45, label=name + "!", description=name)
        for name in odd
    ]
    details = {"column": "Bus [V]", "edges": (0.1, 24), "bands": ("1", "泵", "1"), "cost": 2.5}
    details |= {"faults": ("泵", ""), "aliases": (("RUN", "a b"),), "role": "observation"}
    table = np.random.default_rng(0).dirichlet(np.ones(10), (10, 10))
    network = Network([Node("y", odd, table, odd[1:3], **details), *nodes], "Öl </NAME>", 'a "b"')
    write_network(network, tmp_path / f"model{suffix}")
    read = read_network(tmp_path / f"model{suffix}")
    assert_same(read, network)
    assert read.description == network.description


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("plate", [False, True])
def test_a_dynamic_network_comes_back_dynamic(tmp_path, random_dynamic, suffix, plate):
    for seed in range(3):
        network, path = random_dynamic(seed, plate), tmp_path / f"model{suffix}"
        write_network(network, path)
        assert_same(read_network(path), network)
        if plate and suffix == ".xdsl":
            assert 'order="1"' in path.read_text()


@pytest.mark.filterwarnings("ignore::faultwise.network.NetworkWarning")
@pytest.mark.parametrize(("suffix", "text"), SAMPLES)
def test_a_damaged_file_opens_or_gets_a_clear_error(read, suffix, text):
    chance = random.Random(0)
    pieces = re.findall(r'[\w.]+|"[^"]*"|\s+|.', text)
    opened = 0
    for _ in range(400):
        damaged = pieces.copy()
        for _ in range(chance.randint(1, 2)):
            at = chance.randrange(len(damaged))
            stray = chance.choice([*pieces, "nan", "-1", "1e999", "9" * 30, '""', "\0"])
            damaged[at : at + chance.randint(0, 3)] = [stray] * chance.randint(0, 1)
        with contextlib.suppress(FaultwiseError):
            opened += bool(read(suffix, "".join(damaged)))
    assert 0 < opened < 400


def test_reading_a_network_loads_no_heavy_library(tmp_path):
    (tmp_path / "model.bif").write_text(BIF, encoding="utf-8")
    script = "import sys, faultwise; faultwise.read_network('model.bif'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert not {"numba", "polars", "pandas", "scipy"} & set(loaded.split())


@pytest.mark.filterwarnings("ignore::faultwise.network.NetworkWarning")
def test_each_published_file_opens_or_has_a_hole_in_a_table(shared_data):
    holes = {
        "agrum_cheese_2tbn.bif": r"'bat_1': it has no probabilities for \(12, 8, 9\)",
        "carpo.bifxml": "'N5': the row for N143=1, N187=1 sums to 0",
    }
    for path in shared_data.glob("network*/*"):
        if path.name in holes:
            with pytest.raises(FaultwiseError, match=holes[path.name]):
                read_network(path)
        else:
            assert read_network(path).name


@pytest.mark.filterwarnings("ignore::faultwise.network.NetworkWarning")
def test_hepar_is_the_same_from_genie_and_from_bif(shared_data):
    genie = read_network(shared_data / "network-formats" / "HeparII.xdsl")
    plain = read_network(shared_data / "networks" / "hepar2.bif")
    compared = [
        node
        for node in genie
        if not any(genie[name].edges for name in (node.name, *node.parents)) and node.name in plain
    ]
    assert len(compared) > 40
    for node in compared:
        np.testing.assert_allclose(node.table, plain[node.name].table, atol=1e-6)


@pytest.mark.parametrize(
    ("limit", "suffix"),
    [
        ("drafts.MAX_NODES", ".bif"),
        ("drafts.MAX_NETWORK_CELLS", ".xdsl"),
        ("formats.MAX_FILE_BYTES", ".net"),
        ("formats.grammar.MAX_STATEMENTS", ".bif"),
        ("formats.markup.MAX_ELEMENTS", ".bifxml"),
    ],
)
def test_a_file_that_could_not_be_read_again_replaces_none(tmp_path, monkeypatch, limit, suffix):
    network = Network([Node(name, ("on", "off"), [0.5, 0.5]) for name in "ab"])
    (path := tmp_path / f"plant{suffix}").write_text("earlier")
    monkeypatch.setattr(f"faultwise.network.{limit}", 1)
    with pytest.raises(FaultwiseError, match=r"plant.*not written.*\b1\b|not written.*0 MB"):
        write_network(network, path)
    assert path.read_text() == "earlier"
