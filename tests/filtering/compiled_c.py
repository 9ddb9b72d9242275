"""The exported C of a network with formulas, called from Python."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest

needs_cc = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")


def built(source, folder):
    path = folder / f"model{len(list(folder.glob('*.c')))}.c"
    path.write_text(source)
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-O1", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, path, "-o", path.with_suffix(".so"), "-lm"], check=True)
    return ctypes.CDLL(str(path.with_suffix(".so")))


def replayed(library, rows, steps, outputs):
    """The health after each row, and whether the row was taken in."""
    belief, health, taken = np.empty(100_000), np.empty((len(rows), outputs)), []
    library.model_reset(belief.ctypes)
    for row, step, own in zip(np.ascontiguousarray(rows, float), steps, health, strict=True):
        taken.append(library.model_read(belief.ctypes, row.ctypes, ctypes.c_long(step), own.ctypes))
    return health, np.array(taken, bool)
