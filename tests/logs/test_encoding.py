"""A column's quick passes give what `StateCodes` gives for each cell."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from faultwise.logs import encode_states
from faultwise.logs.cells.states import StateCodes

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
