"""From tables, arrays and labels as users give them to the series that a tree reads."""

import os
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from faultwise.arrays import Floats, Ints
from faultwise.errors import FaultwiseError, listing, suggestion
from faultwise.indicators.expressions.series import Series
from faultwise.logs import Layout, Log
from faultwise.logs.cells.encoding import factorized
from faultwise.logs.cells.states import StateCodes, state_name
from faultwise.logs.columns.labels import plainly_healthy
from faultwise.logs.formats.frames import as_list


@dataclass(frozen=True)
class TreeInput:
    """Rows in order of time within runs. `order` holds the place of each in the input."""

    series: Series
    order: Ints
    given: int
    """The input's rows, with any that were left out."""

    @classmethod
    def of_array(cls, values: Floats, runs: Any) -> "TreeInput":
        if runs is None:
            return cls(Series.of(values), np.arange(len(values)), len(values))
        runs = _run_numbers(runs, len(values))
        order = np.argsort(runs, kind="stable")
        starts = np.flatnonzero(np.diff(runs[order], prepend=-1))
        return cls(Series.of(values[order], starts), order, len(values))

    @classmethod
    def of_log(cls, log: Log, runs: Any = None) -> "TreeInput":
        """A hole in time starts a new run, and a signal with states becomes bits."""
        values = _with_bits(log)
        first = log.elapsed > 1
        first[log.starts[log.starts < len(log)]] = True
        if runs is None:
            return cls(Series.of(values, np.flatnonzero(first)), log.order, log.input_rows)
        runs = _run_numbers(runs, log.input_rows)
        stretches = np.cumsum(first) + (len(log) + 1) * runs[log.order]
        regrouped = cls.of_array(values, stretches)
        return cls(regrouped.series, log.order[regrouped.order], log.input_rows)

    def as_given(self, results: Any) -> Any:
        """Results by row, back in the order of the input."""
        return results[np.argsort(self.order, kind="stable")]


def _with_bits(log: Log) -> Floats:
    if all(len(signal.states) <= 2 for signal in log.layout.signals):
        return log.values
    columns = []
    for signal, column in zip(log.layout.signals, log.values.T, strict=True):
        if len(signal.states) > 2:
            states = np.arange(len(signal.states))[:, None]
            columns += list(np.where(np.isnan(column), np.nan, column == states))
        else:
            columns.append(column)
    return np.column_stack(columns)


@dataclass(frozen=True, eq=False)
class Labelled:
    """What a tree learns from."""

    series: Series
    columns: tuple[str, ...]
    classes: Any
    """The labels in sorted order, of the type that they came in."""
    labels: Ints
    """For each row of the series a position in `classes`, or -1."""
    nominal: int

    @classmethod
    def of_log(cls, log: Log, rows: TreeInput) -> "Labelled":
        if log.labels is None or not (log.labels == 0).any():
            raise FaultwiseError(
                "no row is labelled healthy; give the labels, or name their column"
            )
        used = np.flatnonzero(np.bincount(log.labels + 1)[1:])
        classes, places = factorized(_typed(log.label_names)[used])
        codes = np.full(len(log.label_names) + 1, -1)
        codes[used] = places
        as_given = np.full(rows.given, -1)
        as_given[log.order] = log.labels
        labels = codes[as_given[rows.order]]
        return cls(rows.series, column_names(log.layout), classes, labels, int(codes[0]))

    @classmethod
    def of_labels(
        cls, rows: TreeInput, columns: tuple[str, ...], y: Any, normal: Any
    ) -> "Labelled":
        """From one label for each row of the input."""
        if len(y) != rows.given:
            raise FaultwiseError(f"y has {len(y):,} labels for {rows.given:,} rows; give one a row")
        classes, labels = factorized(y[rows.order])
        nominal = _nominal(list(map(str, classes)), labels, normal)
        return cls(rows.series, columns, classes, labels, nominal)


def _nominal(names: list[str], labels: Ints, normal: Any) -> int:
    if normal is None:
        plain = plainly_healthy(tuple(names))
        return names.index(plain[0]) if plain else int(np.bincount(labels).argmax())
    if (code := StateCodes(names)(normal)) < 0:
        raise FaultwiseError(f"no row has the label normal={normal!r}; {suggestion(normal, names)}")
    return code


def labels_as_text(log: Log) -> Any:
    """In the order of the input, and blank where a row has none."""
    if log.labels is None:
        raise FaultwiseError("there are no labels to score on; give them as y")
    return np.array([*log.label_names, ""])[log.labels[log.input_order]]


def column_names(layout: Layout) -> tuple[str, ...]:
    """The names of the columns of `TreeInput.of_log`, such as `speed` and `valve=OPEN`."""
    names: list[str] = []
    for signal in layout.signals:
        if signal.states in ((), ("0", "1")):
            names.append(signal.name)
        else:
            states = signal.states[1:] if len(signal.states) == 2 else signal.states
            names += [f"{signal.name}={state}" for state in states]
    return tuple(names)


def is_table(X: Any) -> bool:
    parts = as_list(X)
    return bool(parts) and all(
        isinstance(part, str | os.PathLike | Log) or hasattr(part, "columns") for part in parts
    )


def joined(X: Any, runs: Any) -> tuple[Any, Any]:
    """One array and the run of each row, from a list with an array for each run."""
    if runs is None and isinstance(X, list | tuple) and X and np.ndim(X[0]) == 2:
        if len(widths := {np.shape(run)[1:] for run in X}) > 1:
            raise FaultwiseError(
                f"the runs have rows of shapes {listing(sorted(widths))}; give all the same signals"
            )
        return np.concatenate(X), np.repeat(np.arange(len(X)), [len(run) for run in X])
    return X, runs


def _run_numbers(runs: Any, rows: int) -> Ints:
    if np.shape(runs) != (rows,):
        raise FaultwiseError(
            f"runs has shape {np.shape(runs)}, but must name the run of each of {rows:,} rows"
        )
    runs = np.asarray(runs)
    # Rows whose run is not given make a run of their own.
    return factorized(runs.astype(str) if runs.dtype == object else runs)[1] + 1


def joined_labels(y: Any) -> Any:
    """One label for each row, from a list with the labels of each run."""
    by_run = isinstance(y, list | tuple) and y and np.ndim(y[0]) == 1 and len(y[0]) > 1
    return np.concatenate(y) if by_run else y


def is_blank(label: object) -> bool:
    return state_name(label) in ("", "<NA>")


def _typed(names: tuple[str, ...]) -> Any:
    """A log's labels as its column held them: whole numbers, truth values or words."""
    if all(re.fullmatch("0|-?[1-9][0-9]{0,17}", name) for name in names):
        return np.array(names).astype(np.int64)
    return np.array(names) == "True" if set(names) <= {"False", "True"} else np.array(names)


def label_copies(X: Any, y: Any) -> list[str]:
    """The columns of frames that hold the labels themselves, and would give the answer away."""
    frames = as_list(X)
    if not all(hasattr(frame, "columns") for frame in frames):
        return []
    return [
        str(name)
        for name in dict.fromkeys(frames[0].columns)
        if all(name in frame.columns for frame in frames)
        and _holds([frame[name] for frame in frames], y)
    ]


def _holds(parts: list[Any], y: Any) -> bool:
    start = np.asarray(parts[0].head(20)).tolist()
    if any(map(is_blank, start)) or start != y[: len(start)].tolist():
        return False
    return np.array_equal(np.concatenate(parts).astype(str), y.astype(str))
