"""Expressions as engineers write them. They are parsed into data, and never run."""

import ast
import keyword
import math
import re
import warnings
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from itertools import pairwise

from faultwise.errors import FaultwiseError, listing, suggestion
from faultwise.indicators.expressions.expression import (
    LONGEST_LAG,
    MOST_DEPTH,
    MOST_NODES,
    WRITTEN_UNARY,
    ZERO,
    Expression,
    apply,
    constant,
    signal,
)
from faultwise.logs import Signal, match_columns
from faultwise.logs.cells.states import StateCodes

MOST_LETTERS = 2_000
MOST_UNKNOWNS = 12
UNKNOWN, MEAN = "unknown", "mean"
"""Two more operators: constant number `index`, still to be fitted, and a first-order lag."""
SMOOTH, WHEN = "smooth", "when"
"""A lag that has a value from its first row; and 1 once a condition has held, else missing."""

_TOKENS = re.compile(
    r"""`(?P<quoted>(?:[^`]|``)+)`|"[^"]*"|'[^']*'|[<>!=]=|[~=^#`]|\s+|[0-9.]+(?:[eE][-+]?[0-9]+)?"""
    r"|(?P<word>[^\W\d]\w*)(?P<call>\s*\()?"
)
_WORDS = ("and", "or", "not", "in", "True", "False")
_ARITHMETIC = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.Pow: "pow"}
_PLAIN = ("sqrt", "abs", "sign", "exp", "log", *WRITTEN_UNARY)
_FUNCTIONS = (*_PLAIN, "log10", "min", "max", "lag", "diff", MEAN, SMOOTH, WHEN)


def names_in(text: str) -> list[str]:
    """Those that may be columns."""
    found = (_name_of(token) for token in _TOKENS.finditer(text[:MOST_LETTERS]))
    return list(dict.fromkeys(filter(None, found)))


def rewritten(text: str, meanings: Mapping[str, str]) -> str:
    """With other text in the place of some names."""
    return _TOKENS.sub(lambda token: meanings.get(_name_of(token), token[0]), text)


def _name_of(token: re.Match[str]) -> str:
    if token["quoted"]:
        return token["quoted"].replace("``", "`")
    return token["word"] if token["word"] and not (token["call"] or token["word"] in _WORDS) else ""


class Parser:
    """Reads texts over some signals. With `may_fit`, any other plain name is an unknown."""

    def __init__(self, signals: Sequence[Signal], place: str, may_fit: bool = False) -> None:
        self._signals, self._place, self._may_fit = signals, place, may_fit
        self._columns = [own.name for own in signals]
        self._names: list[tuple[str, bool]] = []
        self.unknowns: list[str] = []

    def condition(self, text: str) -> Expression:
        """1 where it holds and 0 where it does not."""
        return self._checked(self._truth(self._tree(text)))

    def formula(self, text: str) -> Expression:
        return self._checked(self._number(self._tree(text)))

    def law(self, text: str) -> tuple[list[Expression], list[str]]:
        """Its two or three sides, and between them "~", "<=" or ">="."""
        tree = self._tree(text)
        marks = {ast.Is: "~", ast.Eq: "~", ast.Lt: "<=", ast.LtE: "<=", ast.Gt: ">=", ast.GtE: ">="}
        if isinstance(tree, ast.Compare):
            between = [marks.get(type(mark), "") for mark in tree.ops]
            if between in (["~"], ["<="], [">="], ["<="] * 2, [">="] * 2):
                sides = (tree.left, *tree.comparators)
                return [self._checked(self._number(side)) for side in sides], between
        raise self._error("this is no law; write a ~ b, a <= b, or a <= b <= c, one to a rule")

    def _error(self, cause: str) -> FaultwiseError:
        return FaultwiseError(f"{self._place}: {cause}")

    def _tree(self, text: str) -> ast.expr:
        if len(text) > MOST_LETTERS:
            raise self._error(f"it has over {MOST_LETTERS:,} letters; split it")
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(_TOKENS.sub(self._python, text).strip(), mode="eval").body
        except FaultwiseError:
            raise
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self._error(
                f"cannot read {text[:80]!r}; check its brackets, write and, or and * in full, "
                "and put a name with spaces or signs in `backticks`"
            ) from None
        level, depth = [tree], 0
        while level := [
            c for n in level for c in ast.iter_child_nodes(n) if isinstance(c, ast.expr)
        ]:
            if (depth := depth + 1) > MOST_DEPTH // 2:
                raise self._error(f"it is nested over {MOST_DEPTH // 2} deep; simplify it")
        return tree

    def _python(self, token: re.Match[str]) -> str:
        """Each name becomes a number after an underscore, so that no keyword or sign is in it."""
        if name := _name_of(token):
            self._names.append((name, bool(token["quoted"])))
            return f" _{len(self._names) - 1} "
        if token[0] in ("#", "`"):
            raise self._error(f"it has a stray {token[0]}; put a name with signs in `backticks`")
        if token["call"] and token["word"] not in (*_FUNCTIONS, *_WORDS):
            remedy = suggestion(token["word"], _FUNCTIONS)
            raise self._error(f"there is no function {token['word']!r}; {remedy}")
        return {"~": " is ", "=": "==", "^": "**"}.get(token[0], token[0].strip() or " ")

    def _checked(self, whole: Expression) -> Expression:
        def size(node: Expression, depth: int, left: int) -> int:
            if depth > MOST_DEPTH - 8 or left <= 0:
                raise self._error("it is too large; split it")
            for operand in node.operands:
                left = size(operand, depth + 1, left)
            return left - 1

        size(whole, 0, MOST_NODES // 4)
        if whole.reach > LONGEST_LAG:
            raise self._error(f"it reads over {LONGEST_LAG} rows back; use mean(x, rows)")
        return whole

    def _column(self, node: ast.expr) -> int | None:
        if not isinstance(node, ast.Name):
            return None
        name, _ = self._named(node)
        found = match_columns([name], self._columns)
        return self._columns.index(found[name]) if found else None

    def _named(self, node: ast.Name) -> tuple[str, bool]:
        if not re.fullmatch("_[0-9]+", node.id):
            raise self._error(f"cannot read {node.id!r}; put that name in `backticks`")
        return self._names[int(node.id[1:])]

    def _truth(self, node: ast.expr) -> Expression:
        is_logic = isinstance(node, ast.BoolOp | ast.Compare) or (
            isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not)
        )
        value = self._number(node)
        return value if is_logic else apply("not", apply("equal", value, ZERO))

    def _number(self, node: ast.expr) -> Expression:
        match node:
            case ast.Constant(int() | float() as value) if abs(value) < 1e300:
                return constant(value)
            case ast.Name():
                return self._variable(node)
            case ast.UnaryOp(ast.USub(), operand):
                return constant(-1) * self._number(operand)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self._number(operand)
            case ast.UnaryOp(ast.Not(), operand):
                return apply("not", self._number(operand))
            case ast.BinOp(left, mark, right) if type(mark) in _ARITHMETIC:
                return apply(_ARITHMETIC[type(mark)], self._number(left), self._number(right))
            case ast.BoolOp(mark, values):
                name = "all" if isinstance(mark, ast.And) else "any"
                return _joined(name, [self._number(value) for value in values])
            case ast.Compare(left, marks, others):
                pairs = zip(marks, pairwise([left, *others]), strict=True)
                return _joined("all", [self._comparison(mark, *pair) for mark, pair in pairs])
            case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
                return self._checked(self._call(name, [self._number(a) for a in arguments]))
            case ast.Constant(str() as word):
                raise self._error(f"{word!r} is text; put a column's name in `backticks`")
        raise self._error(
            "only numbers, names, + - * / **, comparisons, and, or, not and functions can be "
            "used; put a name with dots or signs in `backticks`"
        )

    def _variable(self, node: ast.Name) -> Expression:
        if (column := self._column(node)) is not None:
            return self._reading(column)
        name, is_quoted = self._named(node)
        if name.lower() in ("true", "false", "pi"):
            return constant({"true": 1, "false": 0, "pi": math.pi}[name.lower()])
        # A misspelt column would otherwise be fitted as a constant, without a word.
        is_near = len(name) > 3 and bool(get_close_matches(name.lower(), self._lowered, 1, 0.85))
        if is_quoted or is_near or not self._may_fit or keyword.iskeyword(name):
            other = ", or give the constant a name unlike it" * (self._may_fit and not is_quoted)
            remedy = suggestion(name, self._columns)
            raise self._error(f"there is no column {name!r}; {remedy.rstrip('?')}{other}")
        if name not in self.unknowns:
            self.unknowns.append(name)
        if len(self.unknowns) > MOST_UNKNOWNS:
            raise self._error(
                f"over {MOST_UNKNOWNS} names are no columns: {listing(self.unknowns)}"
            )
        return Expression(UNKNOWN, index=self.unknowns.index(name))

    @property
    def _lowered(self) -> list[str]:
        return [name.lower() for name in self._columns]

    def _reading(self, column: int) -> Expression:
        """States that are numbers, or a yes and a no, count as those numbers."""
        own = self._signals[column]
        if not own.states:
            return signal(column)
        numbers = {code: number for number, code in StateCodes(own.states).numbers.items()}
        if len(numbers) < len(own.states):
            raise self._error(
                f"{own.name!r} holds words; compare it with one, as in == {own.states[0]!r}"
            )
        if all(code == number for code, number in numbers.items()):
            return signal(column)
        terms = [constant(n) * _is(column, code) for code, n in numbers.items()]
        return _joined("add", terms)

    def _comparison(self, mark: ast.cmpop, left: ast.expr, right: ast.expr) -> Expression:
        match mark:
            case ast.In() if isinstance(right, ast.Tuple | ast.List | ast.Set) and right.elts:
                return _joined("any", [self._equality(left, one) for one in right.elts])
            case ast.NotIn():
                return apply("not", self._comparison(ast.In(), left, right))
            case ast.Eq():
                return self._equality(left, right)
            case ast.NotEq():
                return apply("not", self._equality(left, right))
            case ast.Lt() | ast.GtE() | ast.Gt() | ast.LtE():
                sides = [self._number(left), self._number(right)]
                less = apply("less", *sides[:: 1 if isinstance(mark, ast.Lt | ast.GtE) else -1])
                return less if isinstance(mark, ast.Lt | ast.Gt) else apply("not", less)
        raise self._error("compare with ==, !=, <, <=, >, >=, or `in` and a list")

    def _equality(self, left: ast.expr, right: ast.expr) -> Expression:
        for name, word in ((left, right), (right, left)):
            column = self._column(name)
            if column is not None and (states := self._signals[column].states):
                if not isinstance(word, ast.Constant):
                    continue
                if (code := StateCodes(states)(word.value)) >= 0:
                    return _is(column, code)
                if isinstance(word.value, str):
                    raise self._error(
                        f"{self._columns[column]!r} is never {word.value!r} in the log; "
                        f"{suggestion(word.value, states)}"
                    )
        return apply("equal", self._number(left), self._number(right))

    def _call(self, name: str, arguments: list[Expression]) -> Expression:
        match name, arguments:
            case _, [only] if name in _PLAIN:
                return apply(name, only)
            case "log10", [only]:
                return apply("log", only) / constant(math.log(10))
            case "min" | "max", [_, _, *_]:
                return _joined(name, arguments)
            case "lag", [only]:
                return only.delayed(1)
            case "lag", [only, Expression("constant", value=rows)] if rows in range(1_000):
                return only.delayed(int(rows))
            case "diff", [only]:
                return only - only.delayed(1)
            case "mean", [only, Expression("constant" | "unknown") as rows]:
                return apply(MEAN, only, rows)
            case "smooth", [only, Expression("constant") as rows]:
                return apply(SMOOTH, only, rows)
            case "when", [only, *waits] if len(waits) < 3 and not any(map(_varies, waits)):
                waits = waits or [ZERO]
                return apply(WHEN, only, waits[0], waits[-1])
        usage = {"min": "a, b", "max": "a, b", "lag": "x, whole rows", MEAN: "x, rows"}
        usage |= {SMOOTH: "x, rows", WHEN: "condition, rows"}
        raise self._error(f"write {name}({usage.get(name, 'x')})")


def _varies(node: Expression) -> bool:
    return node.operator != "constant"


def _is(column: int, code: int) -> Expression:
    return apply("equal", signal(column), constant(code))


def _joined(operator: str, parts: Sequence[Expression]) -> Expression:
    """In halves, so that a long list is not nested deeply."""
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    return apply(operator, _joined(operator, parts[:half]), _joined(operator, parts[half:]))
