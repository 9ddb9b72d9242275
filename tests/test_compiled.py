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
    print("x" * 200_000)
    raise ValueError

def interrupt():
    raise KeyboardInterrupt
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
    for name in ("compiled.py", "cores.py", "numba_internals.py"):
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
    assert len(list(toy.rglob("*.nbc"))) == 1


def test_old_code_is_not_run_after_new_code_could_not_be_written(toy):
    run(toy)
    (toy / "callee.py").write_text("FACTOR = 5")
    run(toy, "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))\n")
    assert run(toy)[:2] == ["10", "0"]
    [code] = toy.rglob("*.nbc")
    code.write_bytes(code.read_bytes()[:500])
    assert run(toy)[:2] == ["10", "0"]


AHEAD = """
import os, sys
from faultwise.compiled import compiling_ahead
from faultwise.toy import caller
os.environ["FAULTWISE_THREADS"] = "2"
{}
try:
    with compiling_ahead(caller.scaled, caller.{}):
        caller.scaled(2)
except KeyboardInterrupt:
    print("interrupted")
"""


@pytest.mark.parametrize(
    ("setting", "job", "output"),
    [
        ("", "call", ["6", "1"]),
        ("", "fail", ["6", "0"]),
        ("", "interrupt", ["interrupted", "6"]),
        ("sys.executable = ''", "call", ["6", "0"]),
    ],
)
def test_a_kernel_comes_from_another_process_unless_that_fails(toy, setting, job, output):
    assert run(toy, AHEAD.format(setting, job))[:2] == output
