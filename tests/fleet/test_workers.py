import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import faultwise as fw
from faultwise.fleet.assets import Asset
from faultwise.fleet.executors import run_locally
from faultwise.fleet.jobs import Job
from faultwise.fleet.outcomes import Outcome


def until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def workers_of(pid):
    return [p for p in psutil.Process(pid).children() if "LokyProcess" in " ".join(p.cmdline())]


def test_two_workers_write_the_same_bytes_as_one(here, contents):
    fw.fit_fleet("history", "models-2", label="fault", workers=2)
    fw.diagnose_fleet("models-2", "week", "out-2", workers=2)
    assert contents(here / "models-2") == contents(here / "models")
    assert contents(here / "out-2") == contents(here / "out")


def test_a_killed_local_worker_costs_no_asset_but_one_that_always_kills(tmp_path):
    class Risky(Job):
        def run(self, workspace):
            name = self.assets[0].name
            if name == "always" or (name == "once" and not (tmp_path / name).exists()):
                (tmp_path / name).touch()
                os.kill(os.getpid(), signal.SIGKILL)
            import polars

            from faultwise.cores import usable_cores

            threads = polars.thread_pool_size(), usable_cores(), os.environ["OPENBLAS_NUM_THREADS"]
            return [Outcome(name, "healthy", str(threads))]

    jobs = [Risky((Asset(name, ()),), (), {}) for name in ("once", "always", "sound")]
    found = {outcome.asset: outcome for _, (outcome,) in run_locally(jobs, 2, tmp_path)}
    assert found["once"].why == found["sound"].why == "(1, 1, '1')"
    assert found["always"].status == "failed"
    assert "killed every time" in found["always"].why


@pytest.mark.parametrize("how", ["ctrl-c", "kill"])
def test_a_stopped_run_leaves_no_worker_no_scratch_and_no_noise(here, inline, contents, how):
    command = [sys.executable, "-m", "faultwise", "diagnose", "models", "week", "-o", "new"]
    (here / "tmp").mkdir()
    environment = os.environ | {"TMPDIR": str(here / "tmp")}
    run = subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True, env=environment)
    workers = until(lambda: workers_of(run.pid))
    assert any(Path("tmp").iterdir())
    if how == "kill":
        run.kill()
    else:
        os.killpg(run.pid, signal.SIGINT)
    noise = run.communicate(timeout=120)[1]
    assert how == "kill" or (run.returncode, noise) == (130, b"")
    until(lambda: all(map(is_gone, workers)))
    until(lambda: not any(Path("tmp").iterdir()))
    fw.diagnose_fleet("models", "week", "new")
    assert contents(here / "new") == contents(here / "out")


def test_ctrl_c_does_not_wait_for_a_job_to_finish(tmp_path):
    script = """
import os, pathlib, signal, time
signal.signal(signal.SIGINT, signal.default_int_handler)
import polars
from faultwise.fleet.executors import run_locally
from faultwise.fleet.jobs import Job

class Endless(Job):
    needs = "os"

    def run(self, workspace):
        os.kill(os.getppid(), signal.SIGINT)
        time.sleep(600)

list(run_locally([Endless((), (), {})], 1, pathlib.Path()))
"""
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=120)
    assert done.returncode == -signal.SIGINT


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Two worker processes on loopback, whose working folder is not the caller's."""
    from distributed import Client, LocalCluster

    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    quiet["scheduler_kwargs"]["dashboard"] = False
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", silence_logs=50, **quiet
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        client.run(os.chdir, elsewhere)
        yield client


def test_a_cluster_survives_a_killed_worker_and_writes_the_same_bytes(here, client, contents):
    address, pids = client.scheduler.address, client.run(os.getpid)
    with ThreadPoolExecutor(1) as pool:
        fit = pool.submit(fw.fit_fleet, "history", "far", label="fault", scheduler=address)
        busy = until(lambda: [worker for worker, keys in client.processing().items() if keys])
        os.kill(pids[busy[0]], signal.SIGKILL)
        assert not fit.result().failed
    assert busy[0] not in client.nthreads()
    fw.diagnose_fleet("far", "week", "far-out", scheduler=client)
    assert contents(here / "far") == contents(here / "models")
    assert contents(here / "far-out") == contents(here / "out")


def test_a_cluster_names_a_bad_file_as_the_caller_does(here, client):
    Path("week/tank-1.csv").write_text("a,b\n1,2\n")
    (failed,) = fw.diagnose_fleet("models", "week", "out", scheduler=client).failed
    assert failed.why.startswith("week/tank-1.csv: has none of the model's signals")


@pytest.mark.parametrize("is_local", [True, False])
def test_a_wrong_shared_model_ends_the_run_under_its_own_name(here, client, contents, is_local):
    with pytest.raises(fw.FaultwiseError, match=r"^week/tank-1\.csv: not a Faultwise model"):
        fw.diagnose_fleet("week/tank-1.csv", "week", "out", scheduler=None if is_local else client)
    assert len(contents(here / "out")) == 4


def test_an_address_that_is_none_is_refused_in_one_line(here):
    with pytest.raises(fw.FaultwiseError, match="no Dask scheduler answers at nonsense://"):
        fw.diagnose_fleet("models", "week", "new", scheduler="nonsense://127.0.0.1")
