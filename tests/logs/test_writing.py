"""Writes that fail or are killed."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from faultwise.files import replacing
from faultwise.logs import write_table

TABLE = pl.DataFrame({"x": np.random.default_rng(0).normal(size=200), "v": ["open", "shut"] * 100})
FULL_DISK = """
import resource, signal, sys
import numpy as np, polars as pl
from faultwise import FaultwiseError
from faultwise.logs import write_table

signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
for path in sys.argv[1:]:
    try:
        write_table(pl.DataFrame({"x": np.random.default_rng(0).normal(size=99_000)}), path)
    except FaultwiseError as error:
        print(error)
"""
STALLED = """
import sys
from faultwise.files import replacing

with replacing(sys.argv[1]) as draft:
    draft.write_text("half")
    print("writing", flush=True)
    input()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_failed_write_is_one_line_and_leaves_the_old_file(tmp_path):
    paths = [tmp_path / f"out.{suffix}" for suffix in ("csv", "jsonl", "parquet")]
    for path in paths:
        path.write_text("old")
    done = subprocess.run([sys.executable, "-c", FULL_DISK, *paths], capture_output=True, text=True)
    assert done.stderr == ""
    for path, line in zip(paths, done.stdout.splitlines(), strict=True):
        assert line.startswith(f"{path}: cannot be written: File too large")
        assert path.read_text() == "old"
    assert sorted(tmp_path.iterdir()) == paths


def test_a_draft_is_removed_by_the_next_write_once_its_writer_is_dead(tmp_path):
    command = [sys.executable, "-c", STALLED, tmp_path / "model.fw"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        write_table(TABLE, tmp_path / "out.csv")
        drafts = [draft.read_text() for draft in tmp_path.glob(".*.draft")]
        writer.kill()
    assert drafts == ["half"]
    write_table(TABLE, tmp_path / "out.csv")
    assert [path.name for path in tmp_path.iterdir()] == ["out.csv"]


def test_one_process_may_write_two_files_at_once(tmp_path):
    with replacing(tmp_path / "a") as first, replacing(tmp_path / "b") as second:
        first.write_text("a")
        second.write_text("b")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "a", "b": "b"}
