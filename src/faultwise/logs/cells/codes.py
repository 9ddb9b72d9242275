"""The numbers that historians and controllers write where they have no reading.

A power of 9999 kW may be real. So such a number is a code only where it lies outside the span of
the signal's other readings in training. The span is kept, and later cells are judged one by one.
"""

import numpy as np

from faultwise.arrays import Floats, Ints

_NINES = (999, 999.9, 999.99, 9999, 9999.9, 9999.99, 99_999, 999_999, 9_999_999)
_INTEGER_ENDS = (32_767, -32_767, -32_768, 65_535, 2**31 - 1, -(2**31), 2**32 - 1)
_IN_TENTHS = (3276.7, -3276.7, -3276.8, 6553.5)
_OF_LOGGERS = (-999.25, -6999, -7999)
NO_DATA_CODES = frozenset(
    map(float, (*_NINES, *(-nines for nines in _NINES), *_INTEGER_ENDS, *_IN_TENTHS, *_OF_LOGGERS))
)
LEAST_CODE = min(map(abs, NO_DATA_CODES))

_SORTED = np.array(sorted(NO_DATA_CODES))
_MARGIN = 0.05

Span = tuple[float, float]


def find_span(values: Floats) -> Span:
    """The range of the readings that cannot be codes, with a margin."""
    span = _range(values)
    if max(map(abs, span)) >= LEAST_CODE:
        span = _range(values[~np.isin(values, _SORTED)])
        if span == (0, 0) and (values == 0).any():
            # A controller's switch is on when every bit of its word is.
            return 0.0, _range(values)[1]
    margin = _MARGIN * (span[1] - span[0])
    return span[0] - margin, span[1] + margin


def _range(values: Floats) -> Span:
    low, high = np.fmin.reduce(values, initial=np.nan), np.fmax.reduce(values, initial=np.nan)
    return (0.0, 0.0) if np.isnan(low) else (float(low), float(high))


def coded_rows(values: Floats, span: Span) -> Ints:
    outside = np.flatnonzero((values < span[0]) | (values > span[1]))
    return outside[np.isin(values[outside], _SORTED)] if len(outside) else outside


def is_code(number: float, span: Span | None) -> bool:
    """`coded_rows` for one reading."""
    return number in NO_DATA_CODES and span is not None and not span[0] <= number <= span[1]
