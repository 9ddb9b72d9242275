import random
from itertools import combinations
from xml.etree.ElementTree import fromstring

import numpy as np
import pytest
from scipy.optimize import linprog

from faultwise import FaultwiseError
from faultwise.drawing import Arrow, Box, draw_graph
from faultwise.drawing.layout import lay_out, layered

MARKUP = '<script>alert("x")</script>&'


def elements(picture, tag):
    return fromstring(picture.text).findall(f".//{{*}}{tag}")


def random_graph(seed, acyclic):
    rng = random.Random(seed)
    count = rng.randint(1, 25)
    arcs = [(rng.randrange(count), rng.randrange(count)) for _ in range(rng.randint(0, 35))]
    if acyclic:
        arcs = [(min(arc), max(arc)) for arc in arcs if arc[0] != arc[1]]
    return [(rng.uniform(30, 200), rng.uniform(25, 90)) for _ in range(count)], arcs


@pytest.mark.parametrize("acyclic", [True, False])
def test_boxes_stay_apart_and_on_the_page_and_every_arc_has_a_route(acyclic):
    for seed in range(150):
        sizes, arcs = random_graph(seed, acyclic)
        layout = lay_out(sizes, arcs, 40)
        for box, (width, height) in enumerate(sizes):
            x, y = layout.centres[box]
            assert width / 2 - 1e-6 <= x <= layout.width - width / 2 + 1e-6
            assert height / 2 - 1e-6 <= y <= layout.height - height / 2 + 1e-6
        for a, b in combinations(range(len(sizes)), 2):
            assert any(
                abs(layout.centres[a][axis] - layout.centres[b][axis])
                > (sizes[a][axis] + sizes[b][axis]) / 2
                for axis in (0, 1)
            )
        assert set(map(frozenset, layout.routes)) == {frozenset(a) for a in arcs if a[0] != a[1]}
        if acyclic:
            assert all(layout.centres[a][1] < layout.centres[b][1] for a, b in arcs)


def test_arcs_are_as_short_as_a_linear_program_makes_them():
    for seed in range(60):
        rng = random.Random(seed)
        arcs = sorted({(rng.randrange(box), box) for box in range(1, 20) for _ in range(2)})
        lengths = np.array([np.eye(20)[lower] - np.eye(20)[upper] for upper, lower in arcs])
        least = linprog(lengths.sum(axis=0), -lengths, -np.ones(len(arcs)), bounds=(0, 20)).fun
        assert len(layered(arcs, 20).steps) == round(least)


def test_a_shuffled_ladder_is_drawn_without_crossings():
    arcs = [(box, box + 2) for box in range(14)] + [(box, box + 3) for box in range(0, 14, 2)]
    for seed in range(20):
        rows, steps = layered(random.Random(seed).sample(arcs, len(arcs)), 16)
        x = {node: at for row in rows for at, node in enumerate(row)}
        y = {node: at for at, row in enumerate(rows) for node in row}
        for (a, b), (c, d) in combinations(steps, 2):
            assert y[a] != y[c] or (x[a] - x[c]) * (x[b] - x[d]) >= 0


def test_a_tree_keeps_its_children_in_the_given_order():
    layout = lay_out([(40, 20)] * 6, [(0, 4), (0, 1), (4, 5), (4, 2), (1, 3)], 40)
    x = {box: centre[0] for box, centre in layout.centres.items()}
    assert x[4] < x[1]
    assert x[5] < x[2] < x[3]


def test_the_same_graph_gives_the_same_picture():
    for seed in range(20):
        sizes, arcs = random_graph(seed, acyclic=False)
        graph = list(map(str, range(len(sizes)))), [(str(a), str(b)) for a, b in arcs]
        assert draw_graph(*graph) == draw_graph(*graph)


def test_loops_opposite_arrows_and_plain_lines_are_all_drawn():
    arrows = [("a", "b"), ("b", "a"), ("a", "a"), Arrow("b", "c", directed=False)]
    picture = draw_graph("abc", arrows)
    assert len({path.get("d") for path in elements(picture, "path")}) == 4
    assert len(elements(picture, "polygon")) == 3


def test_markup_stays_text():
    box = Box(MARKUP, details=[MARKUP + "\x00\x1b"], shares={"<b>": 0.25})
    picture = draw_graph([box, "b"], [Arrow(MARKUP, "b", "<i>")], title=MARKUP)
    assert not elements(picture, "script")
    assert {MARKUP, "<b>", "<i>", "25%"} <= {text.text for text in elements(picture, "text")}


def test_a_huge_label_is_cut_to_a_box_of_ordinary_size():
    assert int(fromstring(draw_graph([Box("a", "x + " * 10_000)], []).text).get("height")) < 200


def test_an_empty_graph_is_a_valid_picture_that_saves(tmp_path):
    picture = draw_graph([], [])
    picture.save(tmp_path / "graph.svg")
    assert fromstring((tmp_path / "graph.svg").read_text()).tag.endswith("svg")
    with pytest.raises(FaultwiseError, match=r"end the name in \.svg"):
        picture.save(tmp_path / "graph.png")


def test_bad_graphs_are_refused():
    with pytest.raises(FaultwiseError, match="did you mean 'pump'"):
        draw_graph(["pump", "tank"], [("pumq", "tank")])
    with pytest.raises(FaultwiseError, match="too many to draw"):
        draw_graph(map(str, range(1001)), [])
    chain = [(str(at), str(at + 1)) for at in range(299)]
    with pytest.raises(FaultwiseError, match="too many long arcs"):
        draw_graph(map(str, range(300)), chain + [("0", str(at)) for at in range(2, 300)])
