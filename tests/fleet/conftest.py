import shutil

import pytest

import faultwise as fw
from faultwise.fleet import executors, worker
from faultwise.fleet.jobs import Workspace
from faultwise.plants import two_tank
from faultwise.plants.two_tank import Episode

# Fewer signals make a quicker fit.
_SPARE = ("P1", "P2", "Q0")
# Both faults show at once, so that no test hangs on a close call.
WEEK = {
    "tank-1": [],
    "tank-2": [Episode("pump_worn", 100, 250)],
    "tank-10": [Episode("level_2_reads_high", 250)],
}


@pytest.fixture(scope="session")
def plant(tmp_path_factory):
    """Three tanks: their history, a model of each, and a week in which two of them fail."""
    folder = tmp_path_factory.mktemp("plant")
    (folder / "week").mkdir()
    for seed, (name, faults) in enumerate(WEEK.items()):
        (folder / "history" / name).mkdir(parents=True)
        runs = two_tank.simulate(
            9, 400, noise=0.002, seed=seed, faults=["level_2_reads_high", "pump_worn"]
        )
        for number, run in enumerate(runs):
            run.drop(_SPARE).write_csv(folder / "history" / name / f"run {number}.csv")
        week = two_tank.play([faults], 400, noise=0.002, seed=10 + seed)[0]
        week.drop("fault", *_SPARE).write_csv(folder / "week" / f"{name}.csv")
    assert not fw.fit_fleet(folder / "history", folder / "models", label="fault", workers=1).failed
    assert not fw.diagnose_fleet(
        folder / "models", folder / "week", folder / "out", workers=1
    ).failed
    return folder


@pytest.fixture
def here(plant, tmp_path, monkeypatch):
    """A working folder with a copy of the plant."""
    shutil.copytree(plant, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def inline(monkeypatch):
    """Jobs run in this process, which spares starting workers. Gives the assets worked on."""
    worked = []

    def run(jobs, workers, scratch):
        for job in jobs:
            worked.extend(asset.name for asset in job.assets)
            yield job, worker.perform(job, Workspace(scratch))

    monkeypatch.setattr(executors, "run_locally", run)
    return worked


@pytest.fixture
def contents():
    return lambda folder: {p.name: p.read_bytes() for p in folder.iterdir() if p.is_file()}
