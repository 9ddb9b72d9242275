import subprocess
import sys
from argparse import ArgumentParser

import pytest

from faultwise import FaultwiseError, read_network
from faultwise.cli import main
from faultwise.cli.options import add_ontology_options, description_from
from faultwise.ontology import read_equipment
from faultwise.plants.turbine import BINDINGS


def run(*words):
    return main(["ontology", *map(str, words)])


def equipment(*words):
    parser = ArgumentParser()
    add_ontology_options(parser)
    description = description_from(parser.parse_args(list(map(str, words))))
    return description and description.equipment(list(BINDINGS))


def test_inspect_shows_relations_paths_links_and_parts(example, capsys):
    for options, shown in (
        ((), "10 components, 10 links"),
        (("--between", "Hub", "Nacelle"), "0.42\nplt:Hub - plt:"),
        (("--component", "Hub"), "seas:connectedTo"),
        (("--bind", example.bindings), "gearbox_bearing_1_temp, gearbox_bearing_2_temp"),
        (("--relation", "contains=off", "--relation", "connectedTo=off"), "Disconnected"),
    ):
        assert run("inspect", example.ontology, *options) == 0
        assert shown in capsys.readouterr().out


def test_suggested_bindings_can_be_given_back(example, tmp_path):
    draft = tmp_path / "draft.csv"
    assert run("suggest", example.ontology, "--log", example.healthy, "-o", draft) == 0
    assert BINDINGS.items() <= read_equipment(example.ontology, draft).components.items()


def test_the_skeleton_is_exported_but_never_over_corrections(example, tmp_path, capsys):
    path = tmp_path / "skeleton.csv"
    words = "skeleton", example.ontology, "--bind", example.bindings, "-o", path
    assert run(*words, "--threshold", 1) == 0
    assert run(*words) == 1
    assert "corrections" in capsys.readouterr().err
    given = equipment(
        "--ontology", example.ontology, "--bind", example.bindings, "--skeleton", path
    )
    assert len(given.skeleton.edges) == 6


def test_the_shared_options_become_one_value(example):
    assert equipment() is None
    files = "--ontology", example.ontology, "--bind", example.bindings
    given = equipment(*files, "--scenario", 2, "--relation", "s4bldg:contains=0.5,part-of")
    assert ("gearbox_oil_temp", "nacelle_temp") in given.knowledge.required
    for words, cause in (
        (files[:2], "needs --bind"),
        (files[2:], "--bind needs --ontology"),
        ((*files, "--relation", "contains"), "write NAME=WEIGHT"),
        ((*files, "--relation", "contains=1,has-parts"), "did you mean 'has-part'"),
    ):
        with pytest.raises(FaultwiseError, match=cause):
            equipment(*words)


def test_the_command_imports_no_numeric_library_until_it_runs():
    code = "import sys, faultwise.cli.ontology; print({'numpy', 'polars'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_learn_keeps_the_ontologys_arcs_in_scenario_2(example, tmp_path):
    files = "--ontology", example.ontology, "--bind", example.bindings, "-o", tmp_path / "net.bif"
    words = "learn", example.faulty, "--method", "hill-climb", "--scenario", 2, *files
    assert main(list(map(str, words))) == 0
    assert ("nacelle_temp", "main_bearing_temp") in read_network(tmp_path / "net.bif").arcs
