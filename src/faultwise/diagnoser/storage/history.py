"""The sample of training rows, in an archive beside the model file."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from faultwise.diagnoser.history import History
from faultwise.diagnoser.storage.arrays import Members, require, within
from faultwise.diagnoser.training import Training

_BYTES = 8
_MOST_BYTES = 1 << 28


def history_members(history: History) -> dict[str, bytes]:
    """The values go column by column and byte by byte, which packs far better."""
    rows = history.rows
    columns = np.ascontiguousarray(rows.values.T, "<f8")
    planes = columns.view(np.uint8).reshape(len(columns), -1, _BYTES).transpose(0, 2, 1)
    return {
        "values": planes.tobytes(),
        "elapsed": rows.elapsed.astype("<i8").tobytes(),
        "keys": rows.keys.astype("<i8").tobytes(),
        "labels": rows.labels.astype("<i8").tobytes(),
    }


def history_fields(history: History, members: dict[str, bytes]) -> dict[str, Any]:
    """What the model's own manifest says of them."""
    checksums = {name: zlib.crc32(content) for name, content in members.items()}
    return {
        "labels": history.names,
        "labels_lead": history.rows.labels_lead,
        "checksums": checksums,
    }


def load_history(path: Path, fields: dict[str, Any], signals: int) -> History | None:
    """None if the file is absent, or is not this model's. A model diagnoses without it."""
    try:
        with zipfile.ZipFile(path) as archive:
            sizes = sum(member.file_size for member in archive.infolist())
            checksums = {member.filename: member.CRC for member in archive.infolist()}
            if checksums == fields["checksums"] and sizes < _MOST_BYTES:
                return _read(Members(archive), fields, signals)
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error):
        pass
    return None


def _read(members: Members, fields: dict[str, Any], signals: int) -> History:
    names, elapsed = (
        tuple(map(str, fields["labels"])),
        members.array("elapsed", np.int64, -1),
    )
    labels = members.array("labels", np.int64, len(elapsed))
    keys = members.array("keys", np.int64, len(elapsed))
    require(within(labels + 1, len(names) + 1) and within(elapsed, 2**62) and elapsed[0] == 0)
    planes = np.frombuffer(members.archive.read("values"), np.uint8)
    rows = planes.reshape(signals, _BYTES, len(elapsed)).transpose(2, 0, 1)
    values = np.ascontiguousarray(rows).view("<f8")[:, :, 0].astype(np.float64)
    require(~(np.abs(values) > 1e150))
    return History(
        Training(values, elapsed, labels, len(names), bool(fields["labels_lead"]), keys), names
    )
