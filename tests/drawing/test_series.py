import re
from xml.etree.ElementTree import fromstring

import numpy as np
import pytest

from faultwise import FaultwiseError
from faultwise.drawing import Panel, Span, draw_series
from faultwise.drawing.series import number_ticks, time_ticks


def elements(picture, tag):
    return fromstring(picture.text).findall(f".//{{*}}{tag}")


def trace(values):
    return elements(draw_series([Panel("x", {"x": values})]), "path")[0].get("d")


def test_a_million_rows_stay_small_and_keep_one_spike_and_one_short_span():
    values = np.zeros(1_000_000)
    values[654_321] = 1
    picture = draw_series([Panel("x", {"x": values})], spans=[Span(10, 11, "blip")])
    assert len(picture.text) < 50_000
    heights = re.findall(r",([\d.]+)", elements(picture, "path")[0].get("d"))
    assert len(set(heights)) == 2
    assert "blip" in [text.text for text in elements(picture, "text")]
    assert "2" in [shape.get("width") for shape in elements(picture, "rect")]


def test_a_gap_breaks_the_line():
    assert trace([1, 2, 3, 4]).count("M") == 1
    assert trace([1, 2, np.nan, 4]).count("M") == 2
    sparse = draw_series([Panel("x", {"x": range(6)})], times=[1, 2, 3, 50, 51, 52])
    assert elements(sparse, "path")[0].get("d").count("M") == 2


def test_long_names_that_differ_at_their_ends_stay_different():
    lines = {f"{'gearbox bearing ' * 4}{end}": [1, 2] for end in "AB"}
    texts = [text.text for text in elements(draw_series([Panel("x", lines)]), "text")]
    assert [text[-1] for text in texts if text.startswith("gearbox")] == ["A", "B"]


@pytest.mark.parametrize("values", [[], [5], [5, 5], [np.nan] * 3, [1e300, 1e300], [1, np.inf]])
def test_degenerate_series_give_finite_coordinates(values):
    assert not re.search("nan|inf", draw_series([Panel("x", {"x": values})]).text)


def test_markup_stays_text():
    picture = draw_series([Panel("<a>", {"<b>": [1, 2]})], spans=[Span(0, 1, "<c>")], title="<d>")
    assert {"<a>", "<b>", "<c>", "<d>"} <= {text.text for text in elements(picture, "text")}


def test_series_of_different_lengths_are_refused():
    with pytest.raises(FaultwiseError, match=r"\[2, 3\] rows"):
        draw_series([Panel("x", {"x": [1, 2]})], times=[1, 2, 3])


def test_ticks_fall_on_round_numbers_and_times():
    assert [label for _, label in number_ticks(-0.03, 0.61, 4)] == ["0", "0.2", "0.4", "0.6"]
    ends = np.array(["2026-03-01T17:10", "2026-03-02T07:00"], "datetime64[ms]").astype(float)
    labels = [label for _, label in time_ticks(*ends, 3)]
    assert labels == ["2026-03-01 18:00", "2026-03-02 00:00", "06:00"]
