"""The live view of a stream: the assets in trouble first, each with its ranked faults."""

import heapq
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from faultwise.cli.terminal import printable
from faultwise.filtering.protocol import split_faults
from faultwise.live import Watcher
from faultwise.live.tracking.assets import Asset

_MOST_RANKED = 6
_WORTH_SHOWING = 0.005
_BAR = 10
_FRAME_LINES = 5
_QUIET_SECONDS = 60


@contextmanager
def live_view(watcher: Watcher, title: str) -> Iterator[None]:
    """Redraw from another thread, so that the view costs a sample nothing."""
    console = Console()
    with Live(
        console=console,
        get_renderable=lambda: frame(watcher, title, console.height),
        refresh_per_second=4,
        redirect_stderr=sys.stderr.isatty(),
    ):
        yield


def frame(watcher: Watcher, title: str, height: int) -> Group:
    assets = list(watcher.assets.values())
    heading = _text(title, "bold")
    if not assets:
        return Group(heading.append("  waiting for samples", "not bold dim"))

    def urgency(asset: Asset) -> tuple[bool, float, str]:
        if (reply := asset.reply) and asset.is_in_alarm:
            return False, -round(reply["probability"], 1), asset.name
        return True, 0.0, asset.name

    faulty = sum(not urgency(asset)[0] for asset in assets)
    skipped = sum(watcher.reporter.skipped.values())
    counts = [f"{sum(asset.samples for asset in assets):,} samples"]
    counts += [f"{faulty:,} of {len(assets):,} assets faulty"] * (len(assets) > 1)
    counts += [f"{skipped:,} skipped"] * bool(skipped)
    heading.append("  " + ", ".join(counts), "not bold")

    is_named = any(asset.name for asset in assets)
    table = Table(box=None, pad_edge=False, header_style="dim", expand=True)
    if is_named:
        table.add_column("asset", no_wrap=True, max_width=16)
    table.add_column("diagnosis", no_wrap=True, max_width=24)
    table.add_column("probability", no_wrap=True, width=_BAR + 5)
    table.add_column("why", no_wrap=True, ratio=1)
    room, shown = max(height - _FRAME_LINES, 1), 0
    each = max(2, min(room // max(faulty, 1), _MOST_RANKED))
    for asset in heapq.nsmallest(room, assets, key=urgency):
        is_detailed = not urgency(asset)[0] or len(assets) == 1
        rows = list(_rows(asset, each if is_detailed else 1))[: room - table.row_count]
        for position, row in enumerate(rows):
            table.add_row(*[_text("" if position else asset.name, "bold")] * is_named, *row)
        shown += bool(rows)
    rest = [_text(f"and {len(assets) - shown:,} more", "dim")] * (shown < len(assets))
    return Group(heading, "", table, *rest)


def _rows(asset: Asset, most: int) -> Iterator[tuple[Text, Text, Text]]:
    """The diagnosis, then the other faults by rank, with the reasons beside them."""
    if not (reply := asset.reply):
        yield _text("reset" if asset.samples else "waiting for a row", "dim"), Text(), Text()
        return
    name, normal = reply["diagnosis"], asset.model.normal
    colour = "red" if asset.is_in_alarm else "green" if name == normal else "dim"
    since = "" if asset.since is None else f" since {asset.since}"
    span = f"{asset.samples - asset.onset:,} samples{since}"
    if asset.is_in_alarm and reply.get("size") is not None:
        span = f"off by {reply['size']:+.3g}, {span}"
    if (silence := time.time() - asset.seen) > _QUIET_SECONDS:
        span = f"silent for {silence / 60:,.0f} min; {span}"
    notes = [f"{reply['mode']}, {span}" if reply["mode"] else span]
    notes += filter(None, reply["because"].split("; "))
    chances = asset.belief.probabilities()
    present = set(split_faults(reply["faults"], asset.model.faults))
    others = [f for f, p in chances.items() if f not in (name, normal) and p >= _WORTH_SHOWING]
    ranked = [(name, reply["probability"])]
    ranked += [(fault, chances[fault]) for fault in sorted(others, key=lambda f: -chances[f])]
    for position in range(min(most, max(len(ranked), len(notes)))):
        note = _text(notes[position] if position < len(notes) else "", "" if position else "dim")
        if position >= len(ranked):
            yield Text(), Text(), note
            continue
        fault, chance = ranked[position]
        is_named = position == 0 or fault in present
        style = colour if is_named else "yellow"
        yield _text(fault, style), Text(f"{chance:.2f} " + "█" * round(_BAR * chance), style), note


def _text(words: str, style: str = "") -> Text:
    """Users' names are never read as markup, and stay on their line."""
    return Text(printable(words).replace("\n", "\\n"), style)
