"""The report on a long log and on a large fleet, and its picture in the README.

python -m benchmarks.report [size [ROWS] | fleet [ASSETS] | picture]
"""

import shutil
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import polars as pl

import faultwise as fw
from benchmarks.measure import cpu_seconds, show
from faultwise.cli import main

PICTURE = Path(__file__).parents[1] / "docs" / "report.png"
SIGNALS = 10
BROWSERS = {
    "chromium": ("chromium", "chromium-browser", "google-chrome"),
    "firefox": ("firefox-esr", "firefox"),
}
_OPENING = [f"s to open in {name}" for name in BROWSERS]


def launch(playwright, name, **options):
    """The system's own browser. Firefox is driven by WebDriver BiDi, so it needs no driver."""
    if not (program := next(filter(None, map(shutil.which, BROWSERS[name])), None)):
        raise LookupError(f"no {name} on the PATH")
    if name == "chromium":
        return playwright.chromium.launch(
            executable_path=program, args=["--disable-quic"], **options
        )
    # Later ones send emulation.setMediaFeaturesOverride, which Firefox 157 does not know.
    if tuple(map(int, version("playwright").split(".")[:2])) >= (1, 65):
        raise LookupError("Firefox needs playwright<1.65")
    return playwright.firefox.launch(channel="moz-firefox", executable_path=program, **options)


@contextmanager
def browsers(names=BROWSERS):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield [launch(playwright, name) for name in names]


def seconds_to_open(path, browser):
    page, start = browser.new_page(), time.perf_counter()
    page.goto(path.as_uri())
    page.wait_for_selector("body[data-ready]")
    page.evaluate("new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)))")
    seconds = time.perf_counter() - start
    page.close()
    return seconds


def plant(rows, seed, faults=0):
    """Ten noisy sensors on two loads, a row a minute, with brief offsets at random places."""
    random = np.random.default_rng(seed)
    loads = np.sin(np.arange(rows)[:, None] / [37, 91] + random.uniform(0, 6, 2))
    values = loads @ np.random.default_rng(0).uniform(1, 3, (2, SIGNALS))
    values += random.normal(0, 0.05, values.shape)
    for start in random.integers(0, rows, faults):
        values[start : start + random.integers(5, 60), random.integers(SIGNALS)] += 2
    times = np.datetime64("2025-01-01", "ms") + np.arange(rows) * np.timedelta64(1, "m")
    return pl.DataFrame({"time": times} | {f"s{n}": column for n, column in enumerate(values.T)})


def flickering(found):
    """The worst case for the page: every other row is an episode, with reasons of its own."""
    faulty = np.flatnonzero(found.rows["diagnosis"] != found.normal)
    rows = np.random.default_rng(0).choice(faulty, len(found.log))
    rows[::2] = np.flatnonzero(found.rows["diagnosis"] == found.normal)[0]
    results = found.results._replace(decisions=found.results.decisions[rows])
    return replace(found, rows=found.rows[rows], results=results)


def measure(name, found, path, both):
    cases = len(found.cases)
    seconds = cpu_seconds(lambda: fw.write_report(found, path), repeats=1)
    opened = (seconds_to_open(path, browser) for browser in both)
    return (
        name,
        cases,
        len(found.episode_table),
        path.stat().st_size / 1e6,
        "< 10",
        seconds,
        *opened,
    )


def size(rows=1_000_000):
    rows, model = int(rows), fw.Diagnoser().fit(plant(5_000, 1))
    found = model.examine(plant(rows, 2, faults=rows // 200), expected=True)
    with tempfile.TemporaryDirectory() as folder, browsers() as both:
        logs = {"brief offsets": found, "every other row": flickering(found)}
        results = [measure(*log, Path(folder, "report.html"), both) for log in logs.items()]
    heads = ("faults", "cases", "episodes", "MB", "target", "CPU s to write", *_OPENING)
    show(f"A report on {rows:,} rows of {SIGNALS} signals", heads, results)


def fleet(assets=1_000):
    model = fw.Diagnoser().fit(plant(5_000, 1))
    logs = {f"asset {seed}": plant(2_000, seed, faults=10) for seed in range(int(assets))}
    with tempfile.TemporaryDirectory() as folder:
        cases = fw.diagnose_fleet(model, logs, folder, reports=True).cases
        path = Path(folder, "summary.html")
        with browsers() as both:
            opened = [seconds_to_open(path, browser) for browser in both]
        result = len(cases), cases["open"].sum(), path.stat().st_size / 1e6, *opened, "< 3"
    heads = ("cases", "open", "MB", *_OPENING, "target")
    show(
        f"The page of {len(logs):,} assets, each with 2,000 rows of {SIGNALS} signals",
        heads,
        [result],
    )


def picture():
    """The demo's cases, and the card of the first."""
    with tempfile.TemporaryDirectory() as folder, browsers(["chromium"]) as [browser]:
        main(["demo", "-o", folder])
        page = browser.new_page(viewport={"width": 1040, "height": 1600})
        page.goto(Path(folder, "two-tank-report.html").as_uri())
        page.wait_for_selector("body[data-ready]")
        chart = page.locator("#case .main").bounding_box()
        height = chart["y"] + chart["height"] + 4
        page.screenshot(path=PICTURE, clip={"x": 0, "y": 0, "width": 1040, "height": height})
    print(f"Wrote {PICTURE} ({PICTURE.stat().st_size / 1e3:.0f} kB)")


if __name__ == "__main__":
    part, *arguments = sys.argv[1:] or ["size"]
    {"size": size, "fleet": fleet, "picture": picture}[part](*arguments)
