import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import faultwise as fw
from benchmarks.report import BROWSERS, launch, plant
from faultwise.diagnoser.results.decision import SYMPTOMS

_LOCAL = ("file:", "blob:", "data:")
PUMP = """
[components]
pump = { type = "pump", failure = 0.001 }
meter = { type = "sensor", measures = "pump", column = "flow", thresholds = 2, noise = 0.01 }
[components.meter2]
type = "sensor"
measures = "pump"
column = "pressure"
thresholds = 2
noise = 0.01
"""


@pytest.fixture(scope="session")
def model():
    sheet = pl.DataFrame({"column": ["s3"], "unit": ["°C"], "high": [9.0]})
    return fw.Diagnoser().fit(plant(1500, 1), signals=sheet)


@pytest.fixture(scope="session")
def scripted(model):
    """A diagnosis that names s3, for being high, in exactly the given spans of rows.

    `beside` are faults that are present with it, and `words` replace columns of its rows.
    """

    def script(log, spans, beside=(), **words):
        found, fitted = model.examine(log, expected=True), model.fitted
        faulty = np.zeros(len(found.log), bool)
        for start, stop in spans:
            faulty[start:stop] = True
        names, verdicts = ["s3", *beside], found.results.decisions
        verdicts["because"] = [fitted.subjects.index("s3") * SYMPTOMS, -1, -1]
        verdicts["faults"], verdicts["status"] = -1, 0
        verdicts["faults"][faulty, : len(names)] = list(map(fitted.candidates.index, names))
        found.results.probabilities[:, 0] = np.where(faulty, 0.1, 1)
        both = {
            "diagnosis": ["normal", "s3"],
            "probability": [1.0, 0.9],
            "mode": ["", "offset"],
            "faults": ["", "+".join(names)],
            "alternatives": ["", "s4 (0.08)"],
            "because": ["", "s3 high for s1"],
            "size": [None, 1.0],
        }
        return replace(found, rows=pl.DataFrame(both)[faulty.astype(int)].with_columns(**words))

    return script


@pytest.fixture(scope="session")
def drifting(model):
    """A week in which s3 warms by 0.72 °C a day from the second on, after a brief jump in s6."""
    row = pl.int_range(10_080)
    log = plant(10_080, 2).with_columns(
        pl.col("s3") + ((row - 1440) / 2000).clip(0), pl.col("s6") - 2 * row.is_between(500, 700)
    )
    return model.examine(log, expected=True)


@pytest.fixture
def pump(tmp_path):
    """A component file, and a labelled log in which its pump fails for good at step 31."""
    (tmp_path / "pump.toml").write_text(PUMP)
    readings = np.repeat([5.0, 0.5], [30, 20])
    labels = ["normal"] * 30 + ["pump"] * 20
    log = {"time": range(1, 51), "flow": readings, "pressure": readings, "fault": labels}
    pl.DataFrame(log).reverse().write_csv(tmp_path / "pump.csv")
    return str(tmp_path / "pump.toml"), str(tmp_path / "pump.csv")


@pytest.fixture(scope="session")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module", params=list(BROWSERS))
def browser(request, downloads):
    driver = pytest.importorskip("playwright.sync_api")
    with driver.sync_playwright() as playwright:
        try:
            browser = launch(playwright, request.param, downloads_path=downloads)
        except LookupError as error:
            if os.environ.get("FAULTWISE_NEEDS_BROWSERS"):
                raise
            pytest.skip(str(error))
        yield browser
        browser.close()


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a result or a file with no network. The page may raise no error and ask for nothing."""
    mishaps, pages = [], []

    def open_report(found, title="", width=1200):
        path = found if isinstance(found, Path) else tmp_path / "report.html"
        if path is not found:
            fw.write_report(found, path, title=title)
        viewport = {"width": width, "height": 800}
        page = browser.new_page(offline=True, timezone_id="Pacific/Auckland", viewport=viewport)
        page.set_default_timeout(20_000)
        page.on("pageerror", lambda error: mishaps.append(error.stack))
        page.on("console", lambda message: mishaps.append(message.text))
        page.on("request", lambda sent: sent.url.startswith(_LOCAL) or mishaps.append(sent.url))
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]")
        pages.append(page)
        return page

    yield open_report
    for page in pages:
        page.close()
    assert not mishaps
