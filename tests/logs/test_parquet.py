"""Parquet files, sound and damaged, and the child process that decodes them."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from faultwise.errors import FaultwiseError
from faultwise.logs import read_table
from faultwise.logs.formats import parquet

TABLE = pl.DataFrame({"x": np.random.default_rng(0).normal(size=200), "v": ["open", "shut"] * 100})


@pytest.fixture
def path(tmp_path):
    TABLE.write_parquet(tmp_path / "log.parquet")
    return tmp_path / "log.parquet"


def idle_child():
    return parquet._IDLE[os.getpid()][-1].process


@pytest.mark.parametrize("kept", [0.01, 0.5, 0.99])
def test_a_parquet_file_that_is_cut_short_is_called_damaged(path, kept):
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(FaultwiseError, match=r"log\.parquet: this Parquet file is damaged"):
        read_table(path)


def test_a_parquet_file_whose_start_is_lost_is_called_damaged(path):
    path.write_bytes(bytes(512) + path.read_bytes()[512:])
    with pytest.raises(FaultwiseError, match="this Parquet file is damaged"):
        read_table(path)


def test_no_changed_byte_of_a_parquet_file_gives_more_than_one_line(tmp_path):
    TABLE.head(20).write_parquet(path := tmp_path / "log.parquet")
    whole, messages = path.read_bytes(), []
    for at, byte in enumerate(whole):
        path.write_bytes(whole[:at] + bytes([byte ^ 0x55]) + whole[at + 1 :])
        try:
            assert len(read_table(path)) == 20
        except FaultwiseError as error:
            messages.append(str(error))
    assert len(messages) > len(whole) / 10
    assert all(m.startswith(str(path)) and "\n" not in m for m in messages)


def test_a_crash_of_the_decoder_is_an_error_and_the_next_file_is_read(path, monkeypatch):
    read_table(path)
    child = idle_child()
    child.kill()
    monkeypatch.setattr(child, "poll", lambda: None)
    with pytest.raises(FaultwiseError, match="the decoder crashed"):
        read_table(path)
    assert read_table(path).equals(TABLE)


def test_one_child_serves_many_files_and_is_replaced_if_it_dies_between_them(path):
    read_table(path)
    child = idle_child()
    read_table(path)
    assert idle_child() is child
    child.kill()
    child.wait()
    assert read_table(path).equals(TABLE)


def test_a_child_that_cannot_start_is_not_blamed_on_the_file(path, monkeypatch):
    monkeypatch.setitem(parquet._IDLE, os.getpid(), [])
    monkeypatch.setattr(sys, "executable", str(path.with_name("no-python")))
    with pytest.raises(FaultwiseError, match="no-python' did not start one; give CSV"):
        read_table(path)


def test_each_thread_gets_its_own_table(tmp_path):
    for rows in range(1, 9):
        TABLE.head(rows).write_parquet(tmp_path / f"{rows}.parquet")
    with ThreadPoolExecutor(2) as pool:
        assert list(map(len, pool.map(read_table, sorted(tmp_path.iterdir())))) == [*range(1, 9)]


def test_a_script_needs_no_main_guard_and_no_pyarrow_and_ends_quietly(path):
    path.with_name("pyarrow.py").write_text("raise ImportError")
    script = path.with_name("script.py")
    script.write_text(f"from faultwise.logs import *\nprint(read_table({str(path)!r}).shape)")
    done = subprocess.run([sys.executable, "-Wd", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("(200, 2)\n", "")


def test_pandas_categories_are_words_and_its_own_types_are_plain(path):
    days = pd.period_range("1970-01-02", periods=3, freq="D")
    pd.DataFrame({"v": pd.Categorical(["b", None, "a"]), "day": days}).to_parquet(path)
    table = read_table(path)
    assert table.dtypes == [pl.String, pl.Int64]
    assert table.rows() == [("b", 1), (None, 2), ("a", 3)]


def test_a_long_text_is_not_copied_for_each_row(path):
    column = pa.DictionaryArray.from_arrays(np.zeros(2_000, "i4"), ["a" * 50_000])
    pq.write_table(pa.table({"x": column}), path)
    assert len(parquet._answer(path.read_bytes(), "")) < 200_000


def test_an_unknown_zone_is_named(path):
    pq.write_table(pa.table({"t": pa.array([0], pa.timestamp("us", "Mars/Olympus"))}), path)
    with pytest.raises(FaultwiseError, match="time zone: 'Mars/Olympus'"):
        read_table(path)


def test_what_a_site_prints_at_start_up_does_not_reach_the_decoder(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('conda env ready', end='', flush=True)")
    pl.DataFrame({"flow": [1.5, 2.5]}).write_parquet(tmp_path / "log.parquet")
    code = "from faultwise.logs import read_table; print(read_table('log.parquet')['flow'].sum())"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, timeout=60)
    assert output.endswith(b"4.0\n")
