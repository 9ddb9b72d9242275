"""Cases set against a logbook: which failures had a warning, and which cases were needless."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from faultwise.arrays import Floats
from faultwise.diagnoser.cases.bursts import LEAST_EVIDENCE, evidence_of
from faultwise.diagnoser.cases.finding import SILENT, Case
from faultwise.diagnoser.cases.logbook import Logbook, concerned, read_logbook, spellings
from faultwise.diagnoser.cases.table import row_lengths
from faultwise.diagnoser.diagnosed import Diagnosed
from faultwise.diagnoser.results.diagnosis import Diagnosis
from faultwise.errors import FaultwiseError, counted, listing
from faultwise.logs import LogOptions, Table
from faultwise.logs.cells.states import state_key
from faultwise.logs.timing.durations import Duration, describe_seconds, read_duration

HORIZON = "60d"
_YEAR = 365.25 * 86_400
_SHIFTS = 1_000
_LEAST_GAP = 0.01  # of an asset's span
_MOST_SHOWN = 20


class Alarms(NamedTuple):
    """When one case stood."""

    case: str
    fault: str
    signal: str
    is_open: bool
    bursts: Sequence[Sequence[float]]
    """For each, when its evidence sufficed for a case, and its last alarm."""


class Timeline(NamedTuple):
    """An asset's cases on its clock, in plain values that a fleet can store."""

    asset: str
    spellings: Sequence[str]
    """What a logbook may call it."""
    stretches: Sequence[Sequence[float]]
    """The start and end of each part of its log between long gaps."""
    logged: float
    """The time that its rows stand for."""
    period: float
    zone: str | None
    """None without dates, and blank for dates without a zone."""
    names: Sequence[str]
    """The model's signals and faults."""
    parts: Mapping[str, Sequence[str]]
    alarms: Sequence[Alarms]

    @classmethod
    def from_json(cls, stored: Sequence[Any]) -> "Timeline":
        return cls._make([*stored[:-1], list(map(Alarms._make, stored[-1]))])


class Costs(NamedTuple):
    failure: float
    """Of one that came without a warning."""
    repair: float
    """Of one that was mended in time."""
    visit: float
    """Of a needless case."""

    def saving(self, warned: float, needless: float) -> float:
        return warned * (self.failure - self.repair) - needless * self.visit


class Criteria(NamedTuple):
    """What counts as a warning, and what it is worth."""

    horizon: Duration = HORIZON
    notice: Duration = 0
    costs: Costs | None = None

    @classmethod
    def of(cls, horizon: Duration, notice: Duration, *costs: float | None) -> "Criteria":
        if not read_duration(horizon, "--horizon")[0]:
            raise FaultwiseError(f"--horizon must be longer than 0, such as {HORIZON}")
        read_duration(notice, "--notice")
        for name, cost in zip(Costs._fields, costs, strict=True):
            if not (cost is None or (isinstance(cost, Real) and 0 <= float(cost) < math.inf)):
                raise FaultwiseError(f"--{name}-cost must be a number, 0 or more, not {cost!r}")
        if costs[0] is None and any(cost is not None for cost in costs):
            raise FaultwiseError("a saving needs the cost of a failure; give --failure-cost")
        priced = None if costs[0] is None else Costs(*(float(cost or 0) for cost in costs))
        return cls(horizon, notice, priced)

    def lengths(self, timeline: Timeline) -> tuple[float, float]:
        """The horizon and the notice, on an asset's clock."""
        lengths = []
        for option, given in (("--horizon", self.horizon), ("--notice", self.notice)):
            length, is_timed = read_duration(given, option)
            if is_timed and timeline.zone is None:
                raise FaultwiseError(
                    f"{option}: the log has no dates to count {given} by; give rows"
                )
            lengths.append(length if is_timed else length * timeline.period)
        if lengths[1] >= lengths[0]:
            raise FaultwiseError("--notice must be shorter than --horizon")
        return lengths[0], lengths[1]


class Chance(NamedTuple):
    """What the same alarms score when each asset's are moved to random times in its log."""

    warned: float
    """This and the next two are means."""
    needless: float
    saving: float | None
    as_good: float
    """The share of such moves that warn of at least as many failures: a p-value."""


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """Lengths of time are durations or, where the logs have no dates, on the logs' own clock."""

    failures: pl.DataFrame
    """asset, time, component; case and warning, if one warned; any_case, where it could not be
    told which cases concern the component; and chance, of a warning at random times."""
    needless: pl.DataFrame
    """asset, case, fault, first, last and open, for each case that warned of no failure."""
    assets: int
    asset_years: float | None
    """None where the logs have no dates."""
    horizon: str
    costs: Costs | None
    chance: Chance
    notes: tuple[str, ...]

    @property
    def warned(self) -> int:
        return self.failures["case"].count()

    @property
    def needless_per_year(self) -> float | None:
        """For each asset."""
        return len(self.needless) / self.asset_years if self.asset_years else None

    @property
    def saving(self) -> float | None:
        return self.costs and self.costs.saving(self.warned, len(self.needless))

    def totals(self) -> list[str]:
        """A sentence each."""
        chance, median = self.chance, self.failures["warning"].median()
        warned = f"Warned of {self.warned:,} of {counted(len(self.failures), 'failure')}"
        warned += f" within {self.horizon}"
        needless = f"{counted(len(self.needless), 'needless case')} on "
        needless += counted(self.assets, "asset")
        if self.needless_per_year is not None:
            needless += f", {self.needless_per_year:.3g} for each asset-year"
        if still := self.needless["open"].sum():
            needless += f"; {still:,} still open, which may yet prove right"
        lines = [
            warned + (f", a median of {_length(median)} ahead" if self.warned else ""),
            needless,
            f"At random times, the same alarms would warn of {chance.warned:.1f}, "
            f"and do as well in {chance.as_good:.1%} of {_SHIFTS:,} tries",
        ]
        if self.saving is not None:
            lines.append(f"Saving: {self.saving:,.0f}; at random times, {chance.saving:,.0f}")
        return lines

    def __repr__(self) -> str:
        lines = []
        for row in self.failures.head(_MOST_SHOWN).iter_rows(named=True):
            time = f"{row['time']:.12g}" if self.asset_years is None else str(row["time"])[:16]
            what = " ".join(filter(None, (row["asset"], time, row["component"])))
            how = row["case"] and f"{_length(row['warning'])} ahead, by {row['case']}"
            lines.append(f"{what}: {how or 'no warning'}")
        if len(self.failures) > _MOST_SHOWN:
            lines.append(f"and {counted(len(self.failures) - _MOST_SHOWN, 'more failure')}")
        return "\n".join([*lines, *self.totals(), *self.notes])


def _length(length: Any) -> str:
    return f"{length:.6g}" if isinstance(length, Real) else describe_seconds(length.total_seconds())


def timelines_of(found: Diagnosed) -> list[Timeline]:
    lengths, key = row_lengths(found), found.time_key
    zone = None
    if key is not None and isinstance(key.dtype, pl.Datetime):
        zone = key.dtype.time_zone or ""
    faults, parts = getattr(found, "faults", ()), {}
    if isinstance(found, Diagnosis):
        faults = found.fitted.candidates[1:]
        parts = {part.name: part.columns for part in found.fitted.background.parts}
    names, alarms = list(dict.fromkeys([*found.signals, *faults])), defaultdict(list)
    for case in found.case_list:
        signal = case.deviations.signal if case.deviations else ""
        bursts = list(_bursts(found, case))
        alarms[case.asset].append(Alarms(case.name, case.fault, signal, case.is_open, bursts))
    timelines = []
    for asset, start, stop in found.assets:
        clock, own = found.clock[start:stop], lengths[start:stop]
        period = float(np.median(own))
        gaps = np.flatnonzero(np.diff(clock) > np.maximum(_LEAST_GAP * np.ptp(clock), 2 * period))
        ends = np.column_stack([clock[np.append(0, gaps + 1)], clock[np.append(gaps, -1)] + period])
        runs = found.log.run_names if len(found.assets) == 1 else [asset]
        called = sorted(set().union(*map(spellings, runs)))
        facts = ends.tolist(), float(own.sum()), period, zone, names, parts
        timelines.append(Timeline(asset, called, *facts, alarms[asset]))
    return timelines


def of_one_asset(runs: Sequence[Timeline], asset: str) -> list[Timeline]:
    """Under the asset's name. With dates, its runs make one timeline."""
    named = [run._replace(asset=asset, spellings=[state_key(asset)]) for run in runs]
    if runs[0].zone is None:
        return named
    stretches: list[list[float]] = []
    for start, stop in sorted(tuple(own) for run in runs for own in run.stretches):
        if stretches and start <= stretches[-1][1]:
            stretches[-1][1] = max(stop, stretches[-1][1])
        else:
            stretches.append([start, stop])
    alarms, logged = [own for run in runs for own in run.alarms], sum(run.logged for run in runs)
    return [named[0]._replace(stretches=stretches, logged=logged, alarms=alarms)]


def _bursts(found: Diagnosed, case: Case) -> Iterator[list[float]]:
    """Nobody would have been told of a burst before its evidence sufficed."""
    probabilities = found.rows["probability"].gather(case.rows).to_numpy()
    evidence = evidence_of(probabilities, found.is_network)
    totals = np.append(0.0, np.cumsum(np.ones_like(evidence) if case.mode == SILENT else evidence))
    for first, last in np.searchsorted(case.rows, case.bursts):
        opened = min(np.searchsorted(totals[1:], totals[first] + LEAST_EVIDENCE), last)
        yield found.clock[case.rows[[opened, last]]].tolist()


class _Failure(NamedTuple):
    time: float
    component: str
    since: float
    """The horizon's start, or the component's previous failure if that is later."""
    until: float
    names: set[str]
    """Those that concern it. If there is none, any case counts."""

    def admits(self, alarms: Alarms) -> bool:
        return not self.names or not self.names.isdisjoint((alarms.fault, alarms.signal))


def score(
    timelines: Sequence[Timeline], failures: Table, criteria: Criteria, options: LogOptions
) -> Backtest:
    """A case warns of a failure if one of its bursts stood within the horizon before it."""
    known = {name for timeline in timelines for name in timeline.spellings}
    book = read_logbook(failures, known, options)
    assigned, notes = _assigned(book, timelines, criteria)
    rng = np.random.default_rng(0)
    rows, needless = list[tuple[Any, ...]](), list[tuple[Any, ...]]()
    by_chance, needless_by_chance = np.zeros(_SHIFTS), 0.0
    for timeline, own in zip(timelines, assigned, strict=True):
        shifts = np.append(0.0, rng.random(_SHIFTS))
        is_useful = np.zeros((len(timeline.alarms), len(shifts)), bool)
        for failure in own:
            is_warned, best = np.zeros(len(shifts), bool), list[tuple[float, str]]()
            for at, alarms in enumerate(timeline.alarms):
                if failure.admits(alarms):
                    overlaps = _overlaps(timeline, alarms, failure, shifts)
                    is_useful[at] |= overlaps.any(axis=1)
                    is_warned |= overlaps.any(axis=1)
                    best += [
                        (start, alarms.case) for start, _ in compress(alarms.bursts, overlaps[0])
                    ]
            start, case = min(best, default=(failure.time, None))
            warning = case and failure.time - max(start, failure.since)
            what = timeline.asset, failure.time, failure.component
            rows.append((*what, case, warning, not failure.names, is_warned[1:].mean()))
            by_chance += is_warned[1:]
        needless_by_chance += (~is_useful[:, 1:]).sum() / _SHIFTS
        for alarms, was_useful in zip(timeline.alarms, is_useful[:, 0], strict=True):
            if not was_useful:
                span = alarms.bursts[0][0], alarms.bursts[-1][1]
                needless.append((timeline.asset, alarms.case, alarms.fault, *span, alarms.is_open))
    zone = timelines[0].zone
    table = _table(rows, "asset time component case warning any_case chance", "sfssfbf", zone)
    if unmatched := table.filter("any_case")["component"].unique(maintain_order=True).to_list():
        notes.append(
            f"Any case was counted for {listing(name or '(no component)' for name in unmatched)}: "
            "no fault or signal is named alike; a signals sheet can give each signal's component"
        )
    means = float(by_chance.mean()), float(needless_by_chance)
    as_good = float(np.mean(by_chance >= table["case"].count()))
    length, is_timed = read_duration(criteria.horizon, "--horizon")
    return Backtest(
        table,
        _table(needless, "asset case fault first last open", "sssffb", zone),
        len({timeline.asset for timeline in timelines}),
        None if zone is None else sum(timeline.logged for timeline in timelines) / _YEAR,
        describe_seconds(length) if is_timed else f"{length:g} rows",
        criteria.costs,
        Chance(*means, criteria.costs and criteria.costs.saving(*means), as_good),
        tuple(notes),
    )


def _position(timeline: Timeline, times: Any) -> Floats:
    """From 0 to 1 along the log, standing still in its gaps."""
    ends = np.array(timeline.stretches)
    passed = np.cumsum(np.column_stack([np.zeros(len(ends)), np.diff(ends)]))
    return np.interp(times, ends.ravel(), passed / passed[-1])


def _overlaps(timeline: Timeline, alarms: Alarms, failure: _Failure, shifts: Floats) -> Any:
    """Shifts x bursts: whether the burst, moved round the log as a circle, stands in time."""
    starts, ends = _position(timeline, alarms.bursts).T
    since, until = _position(timeline, (failure.since, failure.until))
    moved = (starts + shifts[:, None]) % 1
    overlaps = (moved < until) & (moved + ends - starts > since) | (
        moved + ends - starts - 1 > since
    )
    return overlaps & (since < until)


def _assigned(
    book: Logbook, timelines: Sequence[Timeline], criteria: Criteria
) -> tuple[list[list[_Failure]], list[str]]:
    """Each asset's failures that have some of its log in their horizon, and notes on the others."""
    owners, assets = defaultdict(list), list(dict.fromkeys(own.asset for own in timelines))
    # Of several logs of one asset, a failure belongs to the last that began before it.
    for at, timeline in sorted(enumerate(timelines), key=lambda pair: -pair[1].stretches[0][0]):
        if book.times.dated != (timeline.zone is not None):
            kind = "plain numbers" if timeline.zone is None else "dates"
            raise FaultwiseError(f"{book.place}: give its times as {kind}, as the log does")
        for name in {*timeline.spellings, *[""] * (len(assets) == 1)}:
            owners[name].append(at)
    keys = list(map(state_key, book.assets))
    unlogged = {name: 0 for name, key in zip(book.assets, keys, strict=True) if key not in owners}
    if not any(key in owners for key in keys):
        named = listing(filter(None, unlogged), 4) or "no asset"
        raise FaultwiseError(
            f"{book.place}: it names {named}, and the logs are of "
            f"{listing(filter(None, assets), 4) or 'an unnamed asset'}; "
            "name each asset as its file, folder or run is named"
        )
    clocks = {zone: _on_clock(book, zone) for zone in {timeline.zone for timeline in timelines}}
    assigned, outside = [list[_Failure]() for _ in timelines], 0
    previous: dict[tuple[str, str], float] = {}
    for row in np.argsort(book.times.seconds, kind="stable").tolist():
        component, candidates = book.components[row], owners.get(keys[row], [])
        which = keys[row], state_key(component)
        for at in candidates:
            timeline = timelines[at]
            time, (horizon, notice) = float(clocks[timeline.zone][row]), criteria.lengths(timeline)
            if (before := previous.get(which, -math.inf)) == time:
                break
            if np.ptp(_position(timeline, (time - horizon, time))):
                names = concerned(component, timeline.names, timeline.parts)
                since = max(time - horizon, before)
                assigned[at].append(_Failure(time, component, since, time - notice, names))
                break
        else:
            outside += bool(candidates)
        if candidates:
            previous[which] = time
    if not any(assigned):
        raise FaultwiseError(
            f"{book.place}: none of its failures falls in or just after the logs; "
            "give logs that lead up to one"
        )
    notes = [f"No log of: {listing(name or '(blank)' for name in unlogged)}"] * bool(unlogged)
    left_out = f"Left out, with no log in the horizon before: {counted(outside, 'failure')}"
    return assigned, notes + [left_out] * bool(outside)


def _on_clock(book: Logbook, zone: str | None) -> Floats:
    """Without a zone on both sides, a time is what the clock on the plant's wall showed."""
    if not zone:
        return book.times.wall
    if book.times.offsets is not None:
        return book.times.seconds
    walls = book.times.as_series("time")
    local = walls.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    earlier = walls.dt.offset_by("-1h").dt.replace_time_zone(
        zone, ambiguous="earliest", non_existent="null"
    )
    return local.fill_null(earlier).dt.epoch("us").to_numpy() / 1e6


def _table(rows: Sequence[Any], names: str, kinds: str, zone: str | None) -> pl.DataFrame:
    types = {"s": pl.String, "f": pl.Float64, "b": pl.Boolean}
    schema = {name: types[kind] for name, kind in zip(names.split(), kinds, strict=True)}
    table = pl.DataFrame(rows, schema, orient="row")
    if zone is None:
        return table
    times, lengths = (
        (pl.selectors.by_name(*own, require_all=False) * 1e6).round().cast(pl.Int64)
        for own in (("time", "first", "last"), ("warning",))
    )
    times = times.cast(pl.Datetime("us", "UTC" if zone else None))
    return table.with_columns(
        times.dt.convert_time_zone(zone) if zone else times, lengths.cast(pl.Duration("us"))
    )
