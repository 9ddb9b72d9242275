"""Files of rules, and the sets that come with Faultwise."""

import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from faultwise.errors import FaultwiseError, listing, suggestion
from faultwise.files import PathLike
from faultwise.indicators.expressions.notation import spelt
from faultwise.indicators.expressions.parsing import names_in, rewritten
from faultwise.logs.timing.durations import read_duration

MOST_RULES = 200
_MOST_BYTES = 1 << 20
_SETS = Path(__file__).with_name("rule_sets")
_KEYS = ("holds", "when", "settle", "name", "high", "low", "blames")
_SECTIONS = ("rule", "use", "columns", "faults")

Rules = PathLike | Mapping[str, Any] | Sequence[Mapping[str, Any]]


class Rule(NamedTuple):
    place: str
    name: str
    holds: str
    when: str
    settle: str
    high: tuple[str, ...]
    """The faults that can make its left side too high, or the middle one of three."""
    low: tuple[str, ...]
    is_shipped: bool = False
    needs: tuple[str, ...] = ()
    """Of a rule from a set, the signals that the user did not bind. The log may lack them."""


def shipped_sets() -> list[str]:
    return sorted(path.stem for path in _SETS.glob("*.toml"))


def read_rules(source: Rules) -> tuple[Rule, ...]:
    """From a TOML file, the name of a shipped set, or what such a file would hold."""
    if isinstance(source, str) and source in shipped_sets() and not Path(source).is_file():
        source = {"use": source}
    if isinstance(source, Mapping):
        place, content = "the rules", dict(source)
    elif isinstance(source, list | tuple):
        place, content = "the rules", {"rule": list(source)}
    else:
        place, content = str(source), _toml(Path(str(source)))
    _check_keys(content, _SECTIONS, place)
    columns, faults = (_names(content, key, place) for key in ("columns", "faults"))
    meanings = {alias: spelt(column) for alias, column in columns.items()}
    rules = [*_from_set(content, columns, place), *_rules_in(content, place)]
    if not 0 < len(rules) <= MOST_RULES:
        raise FaultwiseError(
            f"{place}: has {len(rules)} rules; give 1 to {MOST_RULES}, each under [[rule]]"
        )
    named = {fault for rule in rules for fault in (*rule.high, *rule.low)}
    for fault in faults.keys() - named:
        raise FaultwiseError(f"{place}: no rule blames {fault!r}; {suggestion(fault, named)}")
    return tuple(
        rule._replace(
            holds=rewritten(rule.holds, meanings),
            when=rewritten(rule.when, meanings),
            high=tuple(faults.get(fault, fault) for fault in rule.high),
            low=tuple(faults.get(fault, fault) for fault in rule.low),
        )
        for rule in rules
    )


def _toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
        if len(content) <= _MOST_BYTES:
            return tomllib.loads(content.decode("utf-8-sig"))
        cause = "it is over 1 MB; is it a file of rules?"
    except OSError as error:
        cause = f"{error.strerror}; name a TOML file, or one of {listing(shipped_sets())}"
    except UnicodeDecodeError:
        cause = "it is not in UTF-8; save it as that"
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        cause = f'it is not valid TOML: {error}; begin each rule with [[rule]], and quote "text"'
    raise FaultwiseError(f"{path}: {cause}")


def _check_keys(table: Mapping[str, Any], known: Sequence[str], place: str) -> None:
    for key in table:
        if key not in known:
            raise FaultwiseError(f"{place}: {key!r} means nothing here; {suggestion(key, known)}")


def _names(content: Mapping[str, Any], key: str, place: str) -> dict[str, str]:
    table = content.get(key, {})
    if not (isinstance(table, Mapping) and all(isinstance(v, str) and v for v in table.values())):
        raise FaultwiseError(f'{place}: under [{key}], write lines such as name = "Your name"')
    return dict(table)


def _from_set(content: Mapping[str, Any], bound: Mapping[str, str], place: str) -> Iterator[Rule]:
    if (name := content.get("use")) is None:
        return
    if name not in shipped_sets():
        raise FaultwiseError(
            f"{place}: there is no set {name!r}; {suggestion(name, shipped_sets())}"
        )
    shipped = _toml(_SETS / f"{name}.toml")
    own = {word for rule in _rules_in(content, place) for word in names_in(f"{rule[2]} {rule[3]}")}
    for alias in bound.keys() - shipped["signals"].keys() - own:
        remedy = suggestion(alias, shipped["signals"])
        raise FaultwiseError(f"{place}: the set {name} has no signal {alias!r}; {remedy}")
    for rule in _rules_in(shipped, name):
        read = names_in(f"{rule.holds} {rule.when}")
        needs = tuple(word for word in read if word in shipped["signals"].keys() - bound)
        yield rule._replace(is_shipped=True, needs=needs)


def _rules_in(content: Mapping[str, Any], source: str) -> Iterator[Rule]:
    tables = content.get("rule", [])
    if not (isinstance(tables, list) and all(isinstance(table, Mapping) for table in tables)):
        raise FaultwiseError(f"{source}: begin each rule with [[rule]], in double brackets")
    for number, table in enumerate(tables, 1):
        place = f"{source}, rule {number}"
        _check_keys(table, _KEYS, place)
        holds, when, name = (table.get(key, "") for key in ("holds", "when", "name"))
        if not (holds and all(isinstance(text, str) for text in (holds, when, name))):
            raise FaultwiseError(f'{place}: give holds = "a ~ b", and quote any when and name')
        if settle := str(table.get("settle", "")):
            read_duration(settle, f"{place}, settle")
        high, low, both = (_faults(table, key, place) for key in ("high", "low", "blames"))
        yield Rule(
            place, name.strip(), holds.strip(), when.strip(), settle, high + both, low + both
        )


def _faults(table: Mapping[str, Any], key: str, place: str) -> tuple[str, ...]:
    names = table.get(key, [])
    names = [names] if isinstance(names, str) else names
    if not (
        isinstance(names, list | tuple) and all(isinstance(n, str) and n.strip() for n in names)
    ):
        raise FaultwiseError(f'{place}: write {key} as a list of names, such as ["valve leaks"]')
    return tuple(" ".join(name.split()) for name in names)
