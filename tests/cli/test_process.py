import os
import subprocess
import sys
from pathlib import Path

import pytest

import faultwise as fw
from faultwise.network import Network, Node


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="no full device")
def test_output_that_cannot_be_written_is_one_line(tmp_path):
    fw.write_network(Network([Node("a", ["no", "yes"], [0.5, 0.5])]), tmp_path / "net.bif")
    command = [sys.executable, "-m", "faultwise", "query", tmp_path / "net.bif"]
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONUNBUFFERED"}
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, env=environment)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)


def test_an_error_that_a_swallowed_interrupt_leads_to_is_not_shown():
    script = """
import ctypes, signal
from faultwise import cli

def main():
    ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGINT))()
    raise RuntimeError("no compiled object yet")

signal.signal(signal.SIGINT, signal.default_int_handler)
cli.main = main
raise SystemExit(cli.run())
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (done.returncode, done.stderr) == (130, b"")
