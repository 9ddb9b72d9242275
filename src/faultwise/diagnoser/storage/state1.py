"""A follower's state as release 0.1 saved it with a model of format 1, in today's terms."""

import hashlib
import math
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faultwise.arrays import arrays_in
from faultwise.diagnoser.fitted import Fitted
from faultwise.diagnoser.healthy.regressions import CELLS
from faultwise.diagnoser.healthy.residuals import USUAL_VOLATILITY
from faultwise.diagnoser.model import Memory
from faultwise.diagnoser.storage.arrays import require, within
from faultwise.diagnoser.storage.format1 import floats, suspect_faults
from faultwise.filtering.fault_sets import MOST_FAULTS

_RESIDUAL = [
    *floats("deviation weight freshness innovation innovation_weight slow level unrest"),
    ("means", "f8", (3,)),
    *floats("baseline baseline_variance expected reliability"),
]
_RECORD = floats(
    "reading absent hold jump before leaping support grace kicked kick unrest "
    "level_information unrest_information"
)
_SLOT = [
    *((name, "i8") for name in ("who", "age", "mode")),
    *floats("strength sureness"),
    ("votes", "f8", (5,)),
]
_SPELL = [
    *((name, "i8") for name in ("age", "label", "partner")),
    *floats("partnership"),
    *((name, "i8") for name in ("repaired", "recovery")),
    *floats("strain surprise explained"),
]
_VERDICT = [
    *(("probability", "f8"), ("diagnosis", "i4"), ("mode", "i4"), ("faults", "i4", (5,))),
    *((name, "i4", (3,)) for name in ("alternatives", "percents", "because")),
]
_ARRAYS = {
    "relations": "channels steady.* dynamic.* noise.* traits",
    "known": "bases.* changes.* starts signatures spreads faults view_weights confusion",
    "lineup": "suspects slopes",
}
_HEALTH_LEFT = 1e-4  # so that a repair shows as soon as it did


def _parts(fitted: Fitted) -> Iterator[tuple[str, np.dtype[Any], tuple[int, ...]]]:
    """The arrays of a saved block, in order."""
    inputs, labels = fitted.inputs, len(fitted.labels)
    signals, relations = len(inputs.layout.signals), inputs.plain_count
    suspects = 1 + len(inputs.sensors) + len(fitted.components)
    parts: dict[str, Any] = {
        "memory.recent": ("f8", inputs.depth, signals),
        "memory.window.values": ("f8", len(inputs) * CELLS),
        "memory.window.doubt": ("f8", len(inputs) * CELLS),
        "memory.window.absence": ("f8", len(inputs)),
        "memory.residuals": (_RESIDUAL, relations),
        "memory.records": (_RECORD, suspects),
        "memory.plant": ("f8", labels + 1),
        "memory.culprits": ("f8", 3, suspects),
        "memory.slots": (_SLOT, 3),
        "memory.spell": (_SPELL, 1),
        "account.diagnosis": ("i8", 2),
        "account.credits": ("f8", relations),
        "account.probabilities": ("f8", labels + suspects),
        "account.ranking": ("f8", max(relations, labels + suspects)),
        "rows.values": ("f8", 1, signals),
        "rows.elapsed": ("i8", 1),
        "rows.roles": ("i8", 1),
        "results.verdicts": (_VERDICT, 1),
        "results.probabilities": ("f4", 1, 0),
        "results.expected": ("f4", 1, 0),
    }
    return ((name, np.dtype(kind), tuple(shape)) for name, (kind, *shape) in parts.items())


def fingerprint_of(fitted: Fitted, archive: zipfile.ZipFile) -> str:
    """That which the states of this model of format 1 carry."""
    shapes = [(f".{name}", kind.descr, shape) for name, kind, shape in _parts(fitted)]
    names = [
        *fitted.candidates[: len(fitted.labels) + 1],
        *(fitted.candidates[f] for f in _faults(fitted)),
    ]
    digest = hashlib.sha256(repr((shapes, fitted.layout, tuple(names))).encode())
    recipe = fitted.inputs.recipe
    for array in (recipe.signals, recipe.states, *dict(arrays_in(recipe.laws, "")).values()):
        digest.update(array.tobytes())
    for group, members in _ARRAYS.items():
        for member in members.split():
            for part in ("equations", "terms") if "*" in member else ("",):
                digest.update(archive.read(f"{group}.{member.replace('*', part)}"))
    return digest.digest()[:16].hex()


def _faults(fitted: Fitted) -> NDArray[Any]:
    return suspect_faults(
        fitted.inputs, fitted.channels, len(fitted.labels), len(fitted.components)
    )


def resume(fitted: Fitted, block: NDArray[np.uint8], memory: Memory) -> None:
    """Fill a fresh memory from a saved block. Raises ValueError if that does not fit."""
    saved, start = {}, 0
    for name, kind, shape in _parts(fitted):
        size = kind.itemsize * math.prod(shape)
        saved[name.removeprefix("memory.")] = block[start : start + size].view(kind).reshape(shape)
        start += -(-size // 8) * 8
    require(start == len(block))
    observer, residuals, faults = memory.observer, saved["residuals"], _faults(fitted)
    observer.recent[:], observer.age[0] = saved["recent"], fitted.model.settings["baseline_span"][0]
    memory.clock["is_under_way"] = 1.0
    observer.place["dwell"] = observer.age
    for own, name in zip(observer.window, ("values", "doubt", "absence"), strict=True):
        own[:] = saved[f"window.{name}"]
    fields = ["baseline", "baseline_variance"]
    observer.residuals[fields] = residuals[fields]
    memory.levels["mean"], memory.levels["support"] = residuals["slow"], residuals["freshness"]
    if len(memory.smoothers):
        memory.smoothers[["shift", "volatility"]] = residuals[["level", "unrest"]]
        memory.smoothers["counts"] = fitted.model.settings["gap_span"][0]

    unknown, count = len(fitted.labels), len(fitted.inputs.sensors)
    homes, records = faults[:count] - unknown - 1, saved["records"][1 : 1 + count]
    fields = ["reading", "hold", "jump", "before"]
    memory.sensors[fields][homes] = records[fields]
    for field in ("volatility", "quick_volatility"):
        memory.sensors[field][homes] = records["unrest"] - USUAL_VOLATILITY
    memory.sensors["held"], memory.sensors["age"] = 1.0, fitted.model.settings["long_span"][0]

    renumbered, [verdict] = np.append(np.arange(unknown + 1), faults), saved["results.verdicts"]
    named = verdict["faults"][verdict["faults"] > 0][:MOST_FAULTS]
    require(within(named, len(renumbered)))
    memory.probabilities[renumbered] = saved["account.probabilities"]
    memory.credits[:] = saved["account.credits"]
    if len(named):
        memory.decision["diagnosis"] = renumbered[named[0]]
        memory.belief["faults"][0, : len(named)] = np.sort(renumbered[named])
        memory.belief["chance"][:2] = 1 - _HEALTH_LEFT, _HEALTH_LEFT
