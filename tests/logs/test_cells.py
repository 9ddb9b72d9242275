"""Units that differ by a prefix are one quantity, and a column is encoded as its cells are."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from faultwise.errors import FaultwiseError
from faultwise.logs import SampleReader, encode_states, read_log, read_log_as, read_table
from faultwise.logs.cells.states import StateCodes
from faultwise.logs.cells.units import conversion

VALUES = np.round(np.random.default_rng(0).normal(950, 30, 60), 1)


def mixed(usual, other, factor):
    cells = [
        f"{x} {usual}" if at % 3 else f"{x / factor:.12g} {other}" for at, x in enumerate(VALUES)
    ]
    return pl.DataFrame({"x": cells, "y": VALUES[::-1]})


@pytest.mark.parametrize(
    ("usual", "other", "factor"),
    [
        ("W", "kW", 1e3),
        ("mW", "MW", 1e9),
        ("µA", "mA", 1e3),
        ("hPa", "kPa", 10),
        ("mbar", "bar", 1e3),
        ("mm", "m", 1e3),
        ("dl", "l", 10),
        ("cm³", "dm³", 1e3),
        ("mL/min", "L/min", 1e3),
        ("kvar", "Mvar", 1e3),
        ("KiB", "MiB", 1024),
        ("ms", "min", 60_000),
        ("kg", "t", 1e3),
    ],
)
def test_cells_in_two_prefixes_are_read_in_the_commonest(usual, other, factor):
    table = mixed(usual, other, factor)
    log = read_log(table)
    assert log.layout.signals[0].unit == usual
    np.testing.assert_allclose(log.values[:, 0], VALUES)
    np.testing.assert_allclose(read_table(table)["x"], VALUES)
    np.testing.assert_allclose(read_log_as(log.layout, table[::3]).values[:, 0], VALUES[::3])
    assert SampleReader(log.layout).read({"x": f"2 {other}"})[0] == pytest.approx(2 * factor)


@pytest.mark.parametrize("units", ["°C °F", "mph ph", "dB B", "min in", "kW kWh", "bar psi"])
def test_units_that_differ_by_more_than_a_prefix_are_not_converted(units):
    assert conversion(*units.split()) is None


def test_a_column_in_unlike_units_is_left_out_for_that_reason():
    assert "numbers in unlike units (°F, °C): x" in read_log(mixed("°C", "°F", 1)).describe()


def test_a_heading_in_another_prefix_stands_for_the_models_signal():
    layout = read_log(pl.DataFrame({"Power [W]": VALUES})).layout
    log = read_log_as(layout, pl.DataFrame({"Power [kW]": VALUES / 1000}))
    np.testing.assert_allclose(log.values[:, 0], VALUES)


def test_a_row_of_units_is_converted_or_refused(tmp_path):
    def with_unit(unit, factor):
        rows = (f"{x * factor},{y}" for x, y in zip(VALUES, VALUES[::-1], strict=True))
        (tmp_path / "log.csv").write_text("\n".join(["Head,Flow", f"{unit},l/s", *rows]))
        return tmp_path / "log.csv"

    layout = read_log(with_unit("mbar", 1)).layout
    np.testing.assert_allclose(read_log_as(layout, with_unit("bar", 1e-3)).values[:, 0], VALUES)
    with pytest.raises(FaultwiseError, match="is in psi here, and in mbar elsewhere"):
        read_log_as(layout, with_unit("psi", 1))


WORDS = ["open", "shut", "OPEN ", "stuck", None]
NUMBERS = [0, 1, 2, 7, None]
COLUMNS = {
    "polars text": (WORDS, pl.Series),
    "polars categories": (WORDS, lambda cells: pl.Series(cells, dtype=pl.Categorical)),
    "pandas objects": (WORDS, lambda cells: pd.Series(cells, dtype=object)),
    "pandas arrow": (WORDS, lambda cells: pd.Series(cells, dtype="string[pyarrow]")),
    "pandas categories": (WORDS, lambda cells: pd.Series(cells, dtype="category")),
    "polars integers": (NUMBERS, pl.Series),
    "pandas floats": (NUMBERS, pd.Series),
    "pandas nullable": (NUMBERS, lambda cells: pd.Series(cells, dtype="Int8")),
    "numpy bytes": (NUMBERS[:-1], lambda cells: np.array(cells, np.uint8)),
    "numpy flags": ([True, False], np.array),
}


@pytest.mark.parametrize("rows", [50, 5000])
@pytest.mark.parametrize("spare_states", [0, 20])
@pytest.mark.parametrize("kind", COLUMNS)
def test_a_column_is_encoded_as_its_cells_are(kind, spare_states, rows):
    values, as_column = COLUMNS[kind]
    cells = [values[at] for at in np.random.default_rng(0).integers(len(values), size=rows)]
    states = ["shut", "open", "2", "1", "0", *(f"s{at}" for at in range(spare_states))]
    assert encode_states(as_column(cells), states).tolist() == list(map(StateCodes(states), cells))
