"""The sample of training rows in a model file."""

from typing import Any

import numpy as np

from faultwise.diagnoser.history import History
from faultwise.diagnoser.storage.arrays import Members, require, within
from faultwise.diagnoser.training import Training

_BYTES = 8


def history_members(history: History) -> dict[str, bytes]:
    """The values go column by column and byte by byte, which packs far better."""
    rows = history.rows
    columns = np.ascontiguousarray(rows.values.T, "<f8")
    planes = columns.view(np.uint8).reshape(len(columns), -1, _BYTES).transpose(0, 2, 1)
    return {
        "history.values": planes.tobytes(),
        "history.elapsed": rows.elapsed.astype("<i8").tobytes(),
        "history.keys": rows.keys.astype("<i8").tobytes(),
        "history.labels": rows.labels.astype("<i8").tobytes(),
    }


def history_fields(history: History) -> dict[str, Any]:
    return {"labels": history.names, "labels_lead": history.rows.labels_lead}


def read_history(members: Members, fields: dict[str, Any], signals: int) -> History:
    names, elapsed = (
        tuple(map(str, fields["labels"])),
        members.array("history.elapsed", np.int64, -1),
    )
    labels = members.array("history.labels", np.int64, len(elapsed))
    keys = members.array("history.keys", np.int64, len(elapsed))
    require(within(labels + 1, len(names) + 1) and within(elapsed, 2**62) and elapsed[0] == 0)
    planes = np.frombuffer(members.archive.read("history.values"), np.uint8)
    rows = planes.reshape(signals, _BYTES, len(elapsed)).transpose(2, 0, 1)
    values = np.ascontiguousarray(rows).view("<f8")[:, :, 0].astype(np.float64)
    require(~(np.abs(values) > 1e150))
    return History(
        Training(values, elapsed, labels, len(names), bool(fields["labels_lead"]), keys), names
    )
