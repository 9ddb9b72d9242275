"""Named formulas as text: read into stages, and written from expressions."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from faultwise.errors import FaultwiseError
from faultwise.indicators.expressions.derivation import Derivation, Stage, hoisted
from faultwise.indicators.expressions.expression import Expression, apply, constant, signal
from faultwise.indicators.expressions.notation import number, spelt
from faultwise.indicators.expressions.parsing import MEAN, SMOOTH, WHEN, Parser, names_in
from faultwise.logs import Layout, Signal, match_columns
from faultwise.logs.names import split_unit

Named = Sequence[tuple[str, str]]

MOST_FORMULAS = 20_000
_WORDS = ("true", "false", "pi")
# Longer parts get names of their own, which keeps every formula within the parser's limits.
_MOST_LETTERS, _MOST_NODES, _MOST_DEPTH = 600, 32, 12
_INFIX = {
    "any": (" or ", 0),
    "all": (" and ", 1),
    "less": (" < ", 3),
    "equal": (" == ", 3),
    "add": (" + ", 4),
    "sub": (" - ", 4),
    "mul": ("*", 5),
    "div": ("/", 5),
    "pow": ("**", 7),
}
_NOT, _COMPARISON, _SUM, _NEGATION, _POWER, _ATOM = 2, 3, 4, 6, 7, 8


def needed(named: Named, texts: Iterable[str]) -> list[tuple[str, str]]:
    """Those of the named formulas that some texts use, directly or not."""
    wanted, kept = {name for text in texts for name in names_in(text)}, []
    for name, text in reversed(named):
        if name in wanted:
            kept.append((name, text))
            wanted.update(names_in(text))
    return kept[::-1]


def read_formulas(named: Named, wanted: Named, known: Layout) -> Derivation:
    """A source for each of `wanted`, whose names only say where a mistake is.

    A name that no formula has is a column, which holds numbers unless `known` has its words.
    """
    if len(named) > MOST_FORMULAS:
        raise FaultwiseError(
            f"there are {len(named):,} formulas, and the most is {MOST_FORMULAS:,}"
        )
    defined, named = dict(named), needed(named, (text for _, text in wanted))
    columns = _columns([*named, *wanted], defined, known)
    signals, stages = tuple(dict.fromkeys(columns.values())), list[Stage]()
    places = {own: at for at, own in enumerate(signals)}
    sources = {name: (replace(own, name=name), places[own]) for name, own in columns.items()}

    def source_of(place: str, text: str) -> int:
        names = [name for name in names_in(text) if name in sources or name.lower() not in _WORDS]
        if later := [name for name in names if name not in sources]:
            raise FaultwiseError(
                f"{place}: it uses the formula {later[0]!r}, which must come before it; move that "
                "up, or rename it if a column is meant"
            )
        parsed = Parser([sources[name][0] for name in names], place).formula(text)
        bound = parsed.replacing(
            lambda n: signal(sources[names[n.index]][1], n.lag) if n.operator == "signal" else n
        )
        whole = hoisted(bound, (), len(signals), stages)
        if whole == signal(whole.index) and whole.index >= len(signals):
            return whole.index
        stages.append(Stage(whole))
        return len(signals) + len(stages) - 1

    for name, text in named:
        sources[name] = Signal(name), source_of(f"formula {name!r}", text)
    found = tuple(source_of(place, text) for place, text in wanted)
    if not signals:
        raise FaultwiseError(f"{wanted[0][0]}: it reads no column; put one in `backticks`")
    return Derivation(replace(known, signals=signals), found, stages)


def _columns(formulas: Named, defined: Iterable[str], known: Layout) -> dict[str, Signal]:
    """The signal that each spelling of a column means: those of `known` first, in its order."""
    signals, found, skipped = {own.name: own for own in known.signals}, dict[str, str](), {*defined}
    for name in dict.fromkeys(name for _, text in formulas for name in names_in(text)):
        if name in skipped:
            continue
        if match := match_columns([name], list(signals)):
            found |= match
        elif name.lower() not in _WORDS:
            signals[name], found[name] = Signal(name, unit=split_unit(name)[1]), name
    order = {name: at for at, name in enumerate(signals)}
    return {name: signals[found[name]] for name in sorted(found, key=lambda n: order[found[n]])}


class FormulaWriter:
    """Its expressions read a log's signals, and after those the formulas defined so far.

    Unlike `notation.text`, which is for people, it writes what `Parser` reads back exactly.
    """

    def __init__(self, signals: Sequence[Signal], taken: Iterable[str] = ()) -> None:
        self._signals = list(signals)
        self._taken = {*taken, *(own.name for own in signals)}
        self._reads = [{at} for at in range(len(signals))]
        self.named: list[tuple[str, str]] = []

    def define(self, name: str, expression: Expression) -> Expression:
        """Gives what stands for it. A name that is taken gets a mark."""
        return self._add(name, expression, self.text(expression, name))

    def _add(self, name: str, expression: Expression, text: str) -> Expression:
        name = " ".join("".join(c if c.isprintable() else " " for c in name[:120]).split())
        stem, count = name, 1
        while name in self._taken:
            name = f"{stem} #{(count := count + 1)}"
        self._taken.add(name)
        self.named.append((name, text))
        self._signals.append(Signal(name))
        self._reads.append(self.reads(expression))
        return signal(len(self._signals) - 1)

    def reads(self, expression: Expression) -> set[int]:
        """The log's signals that it depends on."""
        return {column for at in expression.signals for column in self._reads[at]}

    def define_stage(self, name: str, stage: Stage) -> Expression:
        whole = stage.expression
        if not stage.span:
            whole = when(whole, stage.settle, stage.first_wait)
        elif stage.span > 1:
            whole = apply(MEAN if stage.warm_up else SMOOTH, whole, constant(stage.span))
        return self.define(name, whole)

    def text(self, expression: Expression, name: str) -> str:
        """Long parts are defined first, under names like `name`."""

        def shortened(node: Expression) -> Expression:
            parts = (self._named_if_long(part, f"{name}, in part") for part in node.operands)
            return replace(node, operands=tuple(parts))

        return self._written(self._plain(expression).replacing(shortened), 0)

    def _named_if_long(self, part: Expression, name: str) -> Expression:
        is_long = (
            sum(1 + (node.value < 0) * 2 for node in part.postfix()) > _MOST_NODES
            or _depth(part) > _MOST_DEPTH
            or len(self._written(part, 0)) > _MOST_LETTERS
        )
        return self._add(name, part, self._written(part, 0)) if is_long and part.operands else part

    def _plain(self, node: Expression) -> Expression:
        """Without what the language lacks: a state's position, and the search's logic."""
        if self._state(node) is not None:
            return node
        if node.operator == "signal" and (states := self._signals[node.index].states):
            codes = map(constant, range(len(states)))
            terms = [code * apply("equal", node, code) for code in codes]
            return sum(terms[2:], terms[min(len(terms) - 1, 1)])
        operands = tuple(map(self._plain, node.operands))
        if node.operator not in ("and", "or", "xor"):
            return replace(node, operands=operands)
        false = apply("not", operands[0]) + apply("not", operands[1])
        if node.operator == "or":
            return apply("less", false, constant(2))
        return apply("equal", false, constant(node.operator == "xor"))

    def _state(self, node: Expression) -> str | None:
        """The word that a node compares a column with, if that is what it does."""
        if node.operator == "equal" and node.operands[0].operator == "signal":
            states, code = self._signals[node.operands[0].index].states, node.operands[1]
            if code.operator == "constant" and code.value in range(len(states)):
                return states[int(code.value)]
        return None

    def _written(self, node: Expression, least: int) -> str:
        """In brackets if it binds less tightly than `least`."""
        operator, operands, rank = node.operator, node.operands, _ATOM
        if (word := self._state(node)) is not None:
            letters = (
                c if c.isprintable() and c not in '"\\' else f"\\U{ord(c):08x}" for c in word
            )
            column, rank = operands[0], _COMPARISON
            text = f'{spelt(self._signals[column.index].name)} == "{"".join(letters)}"'
            text = f"lag({text}, {column.lag})" if column.lag else text
        elif operator == "signal":
            text = spelt(self._signals[node.index].name)
            text = f"lag({text}, {node.lag})" if node.lag else text
        elif operator == "constant":
            text, rank = number(node.value), _NEGATION if node.value < 0 else _ATOM
        elif operator == "not":
            text, rank = f"not {self._written(operands[0], _NOT)}", _NOT
        elif operator in _INFIX:
            symbol, rank = _INFIX[operator]
            left = self._written(operands[0], rank + (rank in (_COMPARISON, _POWER)))
            text = left + symbol + self._written(operands[1], rank + 1)
        else:
            text = f"{operator}({', '.join(self._written(part, 0) for part in operands)})"
        return f"({text})" if rank < least else text


def when(condition: Expression, *waits: float) -> Expression:
    return apply(WHEN, condition, *map(constant, waits))


def _depth(node: Expression) -> int:
    return 1 + max(map(_depth, node.operands), default=0)
