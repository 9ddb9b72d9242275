"""The page of one diagnosis: its cases, their episodes, its scores if it has any, and the model."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from faultwise.arrays import Ints
from faultwise.diagnoser import Diagnosed, Evaluation
from faultwise.diagnoser.cases.finding import Case
from faultwise.report import page
from faultwise.report.axis import Places, Spans, longest
from faultwise.report.cases import case_card, case_table, episode_card, find_episodes, percents
from faultwise.report.fleet import outline_of
from faultwise.report.models import view_model
from faultwise.report.series import COARSEST, Subject, draw_subjects, even_edges

_CHANCE_POINTS = 12_000
_LEAST_CONTEXT = 30  # rows on either side of an episode
_POINTS_A_CARD = 2 * 3 * COARSEST
_MOST_REASONS = 5
_NO_SPANS = Spans(np.zeros(0), np.zeros(0))
_MOST_IN_MATRIX = 80
_COLUMNS_ON_PAPER = 18


class Budget(NamedTuple):
    points: int
    """In all the charts."""
    spans: int
    """Of each kind: episodes, gaps, labels and time that was not assessed."""


# A page takes the first that fits.
_BUDGETS = (
    Budget(600_000, 1_000_000),
    Budget(300_000, 500_000),
    Budget(100_000, 200_000),
    Budget(20_000, 20_000),
)


class Membership(NamedTuple):
    asset: str
    """As its fleet names it, which is what `update` needs beside a verdict."""
    fleet_page: str


def asset_page(
    found: Diagnosed,
    title: str,
    evaluation: Evaluation | None = None,
    membership: Membership | None = None,
) -> bytes:
    cases = found.cases.with_columns(asset=pl.lit(membership.asset)) if membership else found.cases
    parts, model = _PageData(found), view_model(found)
    fixed = {
        "axis": parts.places.axis,
        "cases": case_table(cases),
        "model": model._replace(graph=None, limits=[], training=[]),
        "scores": evaluation and list(_score_rows(evaluation)),
        "unassessedReasons": parts.unassessed_reasons(),
        "lanes": parts.lanes,
        "episodeCount": len(parts.episodes),
    }
    is_timed = found.has_one_clock and found.time_key is not None
    content = {
        "title": title,
        "found": found,
        "span": found.describe_span(0, len(found.log)) if is_timed else "",
        "open_count": found.cases["open"].sum(),
        "episode_count": len(parts.episodes),
        "is_blind": not found.is_assessed.any(),
        "model": model,
        "evaluation": evaluation,
        "blocks": list(_confusion_blocks(evaluation)) if evaluation else [],
        "most_in_matrix": _MOST_IN_MATRIX,
        "outline": outline_of(found, parts.places, found.is_assessed) if membership else "",
        "membership": membership,
    }
    for budget in _BUDGETS:
        truth = _true_spans(evaluation, parts.places, budget.spans) if evaluation else []
        text = page.render("asset", fixed | parts.within(budget) | {"truth": truth}, **content)
        if len(text) <= page.MOST_BYTES:
            break
    return text


class _PageData:
    """What the page's script reads of the log."""

    def __init__(self, found: Diagnosed) -> None:
        self.found, self.places = found, Places(found)
        self.lanes, episodes = find_episodes(found)
        self.episodes = episodes.with_columns(percent=percents(episodes["probability"].to_numpy()))
        self._edges = np.array([0, *(stop for _, _, stop in found.assets)])
        self._cases = [
            Subject(case_card(found, case), case.rows, self._asset_of(case.rows[0]))
            for case in found.case_list
        ]

    def unassessed_reasons(self) -> list[tuple[str, float]]:
        """Why time was not assessed, and how much of it."""
        totals = (
            self.found.rows.select("because", length=self.places.lengths)
            .filter(~self.found.is_assessed)
            .group_by("because")
            .sum()
            .sort("length", "because", descending=True)
        )
        rest = totals["length"][_MOST_REASONS:].sum()
        return [*totals.head(_MOST_REASONS).rows(), *[("other reasons", float(rest))] * bool(rest)]

    def within(self, budget: Budget) -> dict[str, object]:
        places, table = self.places, self.episodes
        table = table[longest((table["stop"] - table["start"]).to_numpy(), budget.spans)]
        starts, stops = table["start"].to_numpy(), table["stop"].to_numpy()
        carded = longest(stops - starts, budget.points // _POINTS_A_CARD)
        subjects = [*self._cases, *self._episode_subjects(table[carded])]
        series, charts = draw_subjects(
            self.found, places, self.found.is_assessed, subjects, budget.points
        )
        cards = [
            own.card._asdict()
            | {"signals": drawn, "window": (places.starts[first], places.ends[stop - 1])}
            for own, drawn in zip(subjects, charts, strict=True)
            for first, stop in [own.window]
        ]
        cases = zip(self.found.case_list, cards, strict=False)
        return {
            "series": series,
            "caseCards": [card | self._trend(case) for case, card in cases],
            "episodeCards": list(zip(carded.tolist(), cards[len(self._cases) :], strict=True)),
            "episodes": places.spans(starts, stops)._asdict()
            | {"duration": places.durations(starts, stops), "tail": places.lengths[stops - 1]}
            | {name: table[name].to_numpy() for name in ("lane", "case", "percent")},
            "gaps": places.gap_spans(budget.spans),
            "unassessed": places.spans_by_code(~self.found.is_assessed, budget.spans).get(
                1, _NO_SPANS
            ),
            "chance": self._chance(np.append(starts[carded], stops[carded])),
        }

    def _asset_of(self, row: int) -> tuple[int, int]:
        at = np.searchsorted(self._edges, row, "right")
        return self._edges[at - 1], self._edges[at]

    def _episode_subjects(self, table: pl.DataFrame) -> Iterator[Subject]:
        columns = table.select("lane", "start", "stop", "percent", "median_row", "reason_row")
        for lane, start, stop, *rest in columns.iter_rows():
            (first, last), context = self._asset_of(start), max((stop - start) // 2, _LEAST_CONTEXT)
            window = max(start - context, first), min(stop + context, last)
            card = episode_card(self.found, self.lanes[lane], *rest)
            yield Subject(card, np.arange(start, stop), window)

    def _trend(self, case: Case) -> dict[str, object]:
        """A case's trend, the places between which it was fitted, and its limits."""
        first, last = case.rows[0], case.bursts[-1, 1]
        return {
            "trend": case.trend,
            "read": (self.places.starts[first], self.places.starts[last]),
            "room": case.deviations and case.deviations.room,
        }

    def _chance(self, kept: Ints) -> dict[str, object]:
        """The highest percent in each stretch, among the rows that were assessed."""
        parts = (
            even_edges(0, len(self.found.log), _CHANCE_POINTS),
            self.places.gaps[:_CHANCE_POINTS],
        )
        edges = np.unique(np.concatenate([*parts, kept]))
        chances = np.where(self.found.is_assessed, self.found.fault_chance, np.nan)
        return {
            "start": self.places.starts[edges[:-1]],
            "length": self.places.durations(edges[:-1], edges[1:]),
            "percent": percents(np.fmax.reduceat(chances, edges[:-1])),
        }


class Block(NamedTuple):
    """As many columns of the confusion matrix as fit across a sheet of paper."""

    columns: list[str]
    rows: list[tuple[str, list[float]]]


def _confusion_blocks(evaluation: Evaluation) -> Iterator[Block]:
    counts, names = evaluation.confusion, evaluation.names
    rows = np.flatnonzero(counts.any(axis=1))[:_MOST_IN_MATRIX]
    columns = np.flatnonzero(counts.any(axis=0) | counts.any(axis=1))[:_MOST_IN_MATRIX]
    for first in range(0, len(columns), _COLUMNS_ON_PAPER):
        own = columns[first : first + _COLUMNS_ON_PAPER]
        shares = {names[row]: counts[row, own] / counts[row].sum() for row in rows}
        yield Block(
            [names[column] for column in own],
            [(name, row.tolist()) for name, row in shares.items() if row.any()],
        )


def _score_rows(evaluation: Evaluation) -> Iterator[dict[str, object]]:
    """Each label's scores, and the share of its commonest wrong diagnosis."""
    for score in evaluation.scores:
        label = evaluation.names.index(score.label)
        wrong = evaluation.confusion[label] * (np.arange(len(evaluation.names)) != label)
        mistake = evaluation.names[wrong.argmax()], wrong.max() / score.rows
        yield score._asdict() | {"healthy": label == 0, "mistake": mistake if wrong.any() else None}


def _true_spans(evaluation: Evaluation, places: Places, most: int) -> list[tuple[str, Spans]]:
    """Each fault's, by the labels."""
    log = evaluation.diagnosis.log
    assert log.labels is not None
    by_label = places.spans_by_code(log.labels, most, log.starts)
    return [(log.label_names[label], spans) for label, spans in by_label.items()]
