"""Networks that are generated from components, with the paper's fuel system."""

import contextlib
import random
import re

import numpy as np
import pytest

from faultwise import FaultwiseError, Monitor
from faultwise.network import (
    Encoder,
    Network,
    Node,
    System,
    annotate,
    prune,
    read_network,
    unroll,
    write_network,
)
from faultwise.plants import fuel

PLANT = """
[templates.fan]
faults = ["worn", "seized"]
inputs = { power = "high" }
parameters = { slip = 0.3 }
outputs.air.rules = [
    { when = { health = "worn" }, then = "low", chance = "slip" },
    { when = { health = ["ok", "worn"], power = "high" }, then = "high" },
    { then = "low" },
]
[components]
draught = { type = "sensor", measures = "fan", column = "Air [m/s]", thresholds = 2, noise = 0.1 }
fan = { type = "fan", power = ["mains", "spare"], failure = { worn = 0.01 }, slip = 0.4 }
mains = { type = "power_source", failure = 0.02, recovery = 0.5, initial = 0.1 }
spare = { type = "power_source", failure = 0 }
[nodes."fan.air"]
cost = 7
"""


@pytest.fixture
def read(tmp_path):
    def read_text(text):
        (tmp_path / "plant.toml").write_text(text)
        return read_network(tmp_path / "plant.toml")

    return read_text


def test_rates_give_the_health_node(read):
    network = read(PLANT)
    assert network.persistent == ("fan", "mains", "draught.health")
    assert network.later["mains"].table.tolist() == [[0.98, 0.02], [0.5, 0.5]]
    assert network.first["mains"].table.tolist() == [0.9, 0.1]
    assert network.later["fan"].faults == ("worn",)


def test_rules_apply_in_order_each_with_its_chance(read):
    air = read(PLANT).later["fan.air"]
    assert (air.parents, air.cost) == (("fan", "fan.power"), 7)
    np.testing.assert_allclose(air.table[..., 1], [[0, 1], [0, 0.6]])


def test_several_wires_give_the_highest(read):
    assert read(PLANT).later["fan.power"].table[..., 1].tolist() == [[0, 1], [1, 1]]


def test_a_sensor_errs_sticks_and_reads_its_column(read):
    later = read(PLANT).later
    np.testing.assert_allclose(later["draught"].table[..., 1], [[0.1, 0.9], [0, 0], [1, 1]])
    assert Encoder([later["draught"]]).encode({"Air [m/s]": 2.7}).hard == {0: 1}


def test_a_valve_follows_its_command_unless_stuck():
    system = System()
    system.add("valve", "valve", command="order", supply="tank")
    system.add("order", "command")
    system.add("tank", "tank")
    network = system.network()
    position = network.later["valve.position"]
    assert position.parents == ("valve", "order")
    assert position.table[..., 0].tolist() == [[1, 0], [1, 1], [0, 0]]
    assert network.later["tank.level"].previous == ("tank.level",)
    assert network.first["tank.level"].table[0].tolist() == [0.5, 0.5]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('type = "fan"', 'type = "fen"', "component 'fan': there is no type 'fen'; did you mean"),
        ("slip = 0.4", "slop = 0.4", "no setting 'slop'; did you mean 'slip'"),
        ('"spare"]', '"spar"]', "no signal 'spar'; did you mean 'spare'"),
        ('"spare"]', '"fan"]', "form a cycle"),
        ("worn = 0.01", "worn = 2", "failure must be a probability"),
        ("worn = 0.01", "worn = 0.6, seized = 0.6", "failure adds up to 1.2"),
        ('power = "high" }, then', 'power = "on" }, then', "power is on, but .* low, high"),
        ('{ then = "low" }', '{ then = "lo" }', "output 'air': rule 3: there is no state 'lo'"),
        ("thresholds = 2", "thresholds = [2, 3]", "has 2 thresholds"),
        ("[components]", "[components", "not valid TOML.*line 11"),
    ],
)
def test_a_slip_in_the_file_is_named(read, old, new, message):
    with pytest.raises(FaultwiseError, match=f"plant.toml: .*{message}"):
        read(PLANT.replace(old, new))


def test_a_damaged_file_opens_or_gets_a_clear_error(read):
    chance = random.Random(0)
    values = list(re.finditer(r'"[^"]*"|\d[\d.]*|\{[^{}]*\}|\w+(?= =)', PLANT))
    strays = [*(value[0] for value in values), "[]", "{}", "true", "nan", "-1", "[[1]]", '""']
    opened = 0
    for _ in range(600):
        start, end = chance.choice(values).span()
        with contextlib.suppress(FaultwiseError):
            opened += bool(read(PLANT[:start] + chance.choice(strays) + PLANT[end:]))
    assert 0 < opened < 600


def test_a_file_beside_a_network_says_how_a_log_feeds_it(read, tmp_path):
    write_network(Network([Node("Volts", ("High", "Low"), [0.9, 0.1])]), tmp_path / "bus.net")
    network = read(
        'network = "bus.net"\n[nodes.Volts]\ncolumn = "U"\nthresholds = [28]\nfaults = ["Low"]'
    )
    assert network["Volts"].faults == ("Low",)
    assert Encoder(network).encode({"U": 27.4}).hard == {0: 1}


def test_thresholds_over_states_of_unknown_order_need_bands():
    network = Network([Node("lamp", ("on", "off"), [0.5, 0.5])])
    with pytest.raises(FaultwiseError, match="bands = "):
        annotate(network, {"lamp": {"thresholds": [1]}})
    fed = annotate(network, {"lamp": {"thresholds": [1], "bands": ["off", "on"]}})
    assert Encoder(fed).encode({"lamp": 5}).hard == {0: 0}


@pytest.mark.parametrize("part", [".a", ' . "a.\\"b"', ".'a'"])
def test_a_key_of_very_many_parts_is_refused_unparsed(part, tmp_path):
    (tmp_path / "deep.toml").write_text("a" + part * 1000 + " = 1")
    with pytest.raises(FaultwiseError, match="limit of 32 parts"):
        read_network(tmp_path / "deep.toml")


def test_a_template_used_often_is_refused_before_it_is_expanded():
    system = System()
    system.define("rack", outputs={f"slot{at}": {} for at in range(900)})
    for at in range(5_000):
        system.add(f"rack{at}", "rack")
    with pytest.raises(FaultwiseError, match="20,700 nodes"):
        system.network()


def test_the_fuel_system_has_the_papers_size():
    network = fuel.network()
    assert (len(unroll(network)), len(prune(network))) == (74, 52)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("auto", {}),
        ("exact", {}),
        ("factored", {}),
        ("particle", {"particles": 500}),
        ("particle", {"particles": 1000}),
    ],
)
def test_pump_1_alone_is_named_while_it_is_failed(method, options):
    network, log = fuel.network(), fuel.scenario()
    beliefs = Monitor(network, method, **options).run(log)
    faults = [f"{node.name}={fault}" for node in network.later for fault in node.faults]
    named = {fault: log.filter(beliefs[fault] > 0.5)["step"].to_list() for fault in faults}
    assert {fault: steps for fault, steps in named.items() if steps} == {
        "pump1=failed": [11, 12, 13, 31, 32, 33, 34]
    }
