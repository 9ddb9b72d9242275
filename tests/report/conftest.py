import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import faultwise as fw
from benchmarks.report import plant
from faultwise.diagnoser.results.reasons import SYMPTOMS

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
    return fw.Diagnoser().fit(plant(1500, 1))


@pytest.fixture(scope="session")
def scripted(model):
    """A diagnosis that names s3, for s3's own relation, in exactly the given spans of rows."""

    def script(log, spans):
        found = model.examine(log, expected=True)
        faulty = np.zeros(len(found.log), bool)
        for start, stop in spans:
            faulty[start:stop] = True
        found.results.verdicts["because"] = [model.fitted.subjects.index("s3") * SYMPTOMS, -1, -1]
        found.results.probabilities[:, 0] = np.where(faulty, 0.1, 1)
        words = {
            "diagnosis": ["normal", "s3"],
            "probability": [1.0, 0.9],
            "mode": ["", "offset"],
            "faults": ["", "s3"],
            "alternatives": ["", "s4 (0.08)"],
            "because": ["", "s3 high for s1"],
        }
        return replace(found, rows=pl.DataFrame(words)[faulty.astype(int)])

    return script


@pytest.fixture
def pump(tmp_path):
    """A component file, and a labelled log in which its pump fails for good at step 31."""
    (tmp_path / "pump.toml").write_text(PUMP)
    readings = np.repeat([5.0, 0.5], [30, 20])
    labels = ["normal"] * 30 + ["pump"] * 20
    log = {"time": range(1, 51), "flow": readings, "pressure": readings, "fault": labels}
    pl.DataFrame(log).reverse().write_csv(tmp_path / "pump.csv")
    return str(tmp_path / "pump.toml"), str(tmp_path / "pump.csv")


@pytest.fixture(scope="module")
def browser():
    driver = pytest.importorskip("playwright.sync_api")
    programs = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    if not (program := next(filter(None, programs), None)):
        pytest.skip("no Chromium")
    with driver.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a report with no network. The page may raise no error and ask for nothing."""
    mishaps, pages = [], []

    def open_report(found, title="", **device):
        path = tmp_path / "report.html"
        if found is not None:
            fw.write_report(found, path, title=title)
        page = browser.new_page(offline=True, timezone_id="Pacific/Auckland", **device)
        page.on("pageerror", mishaps.append)
        page.on("console", mishaps.append)
        page.on("request", lambda sent: sent.url == path.as_uri() or mishaps.append(sent.url))
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]", timeout=90_000)
        pages.append(page)
        return page

    yield open_report
    for page in pages:
        page.close()
    assert not mishaps
