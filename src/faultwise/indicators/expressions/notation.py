"""Expressions as text and as SymPy, in the user's column names."""

import keyword
import operator
import unicodedata
from collections.abc import Sequence
from typing import Any

from faultwise.errors import require_extra
from faultwise.indicators.expressions.expression import (
    LOGIC,
    Expression,
    is_difference,
)

_SUM, _PRODUCT, _POWER, _ATOM = range(4)
_INFIX = {
    "add": (" + ", _SUM),
    "sub": (" - ", _SUM),
    "mul": ("*", _PRODUCT),
    "div": ("/", _PRODUCT),
    "pow": ("**", _POWER),
}
_RESERVED = {"lag", "diff", "mean", "sqrt", "abs", "sign", "exp", "log", "AND", "OR", "XOR", "NOT"}


def text(expression: Expression, names: Sequence[str]) -> str:
    """Python's notation with every digit in use. Names that are not plain stand in backticks."""
    return _written(expression, names, _SUM)


def number(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def spelt(name: str) -> str:
    """A name on one line, in backticks unless Python would read it as this very variable."""
    word = name.isidentifier() and unicodedata.is_normalized("NFKC", name)
    if word and not keyword.iskeyword(name) and name not in _RESERVED:
        return name
    shown = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in name)
    return "`" + shown.replace("`", "``") + "`"


def _written(node: Expression, names: Sequence[str], least: int) -> str:
    """The text, in brackets if it binds less tightly than `least`."""
    if node.operator == "constant":
        return (
            f"({number(node.value)})" if node.value < 0 and least > _PRODUCT else number(node.value)
        )
    if node.operator == "signal":
        name = spelt(names[node.index])
        return (name, f"lag({name})")[node.lag] if node.lag < 2 else f"lag({name}, {node.lag})"
    if node.operator not in _INFIX:
        inside = ", ".join(_written(operand, names, _SUM) for operand in node.operands)
        return f"{node.operator.upper() if node.operator in LOGIC else node.operator}({inside})"
    left, right = node.operands
    if is_difference(node):
        return f"diff({_written(left, names, _SUM)})"
    symbol, rank = _INFIX[node.operator]
    regroups = node.operator in ("add", "mul")
    written = (
        _written(left, names, rank + (rank == _POWER))
        + symbol
        + _written(right, names, rank + (not regroups))
    )
    return f"({written})" if rank < least else written


def to_sympy(expression: Expression, names: Sequence[str]) -> Any:
    """A column is `Symbol(name)`, and its past is `lag(Symbol(name), rows)`."""
    require_extra("sympy", "sympy", "to_sympy()")
    import sympy

    def logic(combine: Any) -> Any:
        return lambda *bits: sympy.Piecewise(
            (1, combine(*(sympy.Ne(bit, 0) for bit in bits))), (0, True)
        )

    functions = {
        "add": operator.add,
        "sub": operator.sub,
        "mul": operator.mul,
        "div": operator.truediv,
        "pow": operator.pow,
        "abs": sympy.Abs,
        **{name: getattr(sympy, name) for name in ("sqrt", "sign", "exp", "log")},
        **{name: logic(getattr(sympy, name.title())) for name in LOGIC},
    }

    def convert(node: Expression) -> Any:
        if node.operator == "constant":
            whole = node.value.is_integer()
            return sympy.Integer(int(node.value)) if whole else sympy.Float(node.value)
        if node.operator == "signal":
            symbol = sympy.Symbol(names[node.index])
            return sympy.Function("lag")(symbol, node.lag) if node.lag else symbol
        return functions[node.operator](*map(convert, node.operands))

    return convert(expression)
