import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import faultwise

CALLER = """
from faultwise.compiled import kernel
from faultwise.toy.callee import FACTOR

@kernel
def scaled(value):
    return FACTOR * value

def call():
    scaled(1)

def fail():
    raise ValueError
"""
RUN = """
import sys
from faultwise.toy.caller import scaled
print(scaled(2), sum(scaled.stats.cache_hits.values()), "scipy.linalg" in sys.modules)
"""


@pytest.fixture
def toy(tmp_path):
    """A package with one kernel, whose constant stands in another file."""
    toy = tmp_path / "faultwise/toy"
    toy.mkdir(parents=True)
    (toy.parent / "__init__.py").touch()
    for name in ("compiled.py", "cores.py", "kernel_cache.py", "numba_internals.py"):
        shutil.copy(Path(faultwise.__file__).with_name(name), toy.parent)
    (toy / "callee.py").write_text("FACTOR = 3")
    (toy / "caller.py").write_text(CALLER)
    return toy


def run(toy, prelude=""):
    command = [sys.executable, "-B", "-c", prelude + RUN]
    environment = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
    return subprocess.check_output(command, cwd=toy.parents[1], env=environment, text=True).split()


def test_cached_code_loads_without_the_compiler_until_any_of_its_files_changes(toy):
    assert run(toy)[:2] == ["6", "0"]
    assert run(toy) == ["6", "1", "False"]
    (toy / "callee.py").write_text("FACTOR = 5")
    assert run(toy)[:2] == ["10", "0"]


def test_a_full_disk_costs_only_the_caching(toy):
    full = "import os\ndef full(*_): raise OSError(28, 'full')\nos.replace = full\n"
    assert run(toy, full)[:2] == ["6", "0"]
    assert not list(toy.rglob("*.nbi"))


@pytest.mark.parametrize(("job", "loaded"), [("call", "1"), ("fail", "0")])
def test_a_kernel_comes_from_another_process_unless_that_fails(toy, monkeypatch, job, loaded):
    monkeypatch.setenv("FAULTWISE_THREADS", "2")
    ahead = f"""
from faultwise.compiled import compiling_ahead
from faultwise.toy.caller import scaled, {job}
with compiling_ahead(scaled, {job}):
    scaled(2)
"""
    assert run(toy, ahead)[:2] == ["6", loaded]
