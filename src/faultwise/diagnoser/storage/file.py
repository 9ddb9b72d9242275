"""The model file, a zip archive of one JSON manifest and plain arrays, and its file of rows.

See docs/model-file.md.
"""

import json
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from faultwise.arrays import Records, arrays_in
from faultwise.diagnoser.episodes import Headroom
from faultwise.diagnoser.fitted import MOST_FALSE_ALARMS, Fitted
from faultwise.diagnoser.healthy.inputs import ANGLE, Inputs
from faultwise.diagnoser.hypotheses.faults import Component, blamed_by
from faultwise.diagnoser.knowledge.applying import model_layout
from faultwise.diagnoser.knowledge.background import Background
from faultwise.diagnoser.knowledge.laws import Law
from faultwise.diagnoser.settings import DEFAULTS, settings_of
from faultwise.diagnoser.storage import format1, state1
from faultwise.diagnoser.storage.arrays import Members, read_model, require, within
from faultwise.diagnoser.training import History, Training
from faultwise.errors import FaultwiseError
from faultwise.files import PathLike, replacing, rows_beside
from faultwise.indicators import Relation
from faultwise.indicators.expressions.derivation import Derivation
from faultwise.indicators.expressions.expression import stored_number
from faultwise.logs import Layout

if TYPE_CHECKING:
    from faultwise.network import DynamicNetwork

FORMAT = "faultwise-model"
VERSION = 2
MOST_BYTES = 1 << 30
_MOST_MANIFEST_BYTES = 1 << 25
_MANIFEST = "manifest.json"
_PACKINGS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_DERIVED = (".settings", ".stages", ".healthy.recipe")  # from the manifest

_FLOAT_BYTES = 8
_MOST_HISTORY_BYTES = 1 << 28

_NETWORK = "network.xdsl"


def save(fitted: Fitted, path: PathLike) -> None:
    history = None if Path(path).exists() and not Path(path).is_file() else fitted.history
    rows = _history_members(history) if history else {}
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "layout": json.loads(fitted.layout.to_json()),
        "background": fitted.background.to_json(),
        "derivation": fitted.derivation.to_json(),
        "rules": [law._asdict() for law in fitted.laws],
        "history": history and _history_fields(history, rows),
        "headrooms": fitted.headrooms,
        "ancestors": fitted.ancestors,
        "laws": [law.to_json() for law in fitted.inputs.laws],
        "components": [component._asdict() for component in fitted.components],
        "labels": fitted.labels,
        "false_alarms": fitted.false_alarms,
        "seed": fitted.seed,
        "settings": dict(zip(DEFAULTS, fitted.model.settings[0].tolist(), strict=True)),
        "earlier_fingerprint": fitted.earlier_fingerprint,
        "summary": fitted.summary,
        "caveats": fitted.caveats,
    }
    members = {_MANIFEST: json.dumps(manifest, indent=1).encode()}
    inputs = {".angles": fitted.inputs.angles, ".limits": fitted.inputs.limits}
    for name, array in (inputs | dict(arrays_in(fitted.model, ""))).items():
        if not name.startswith(_DERIVED):
            members[name[1:]] = array.astype(array.dtype.newbyteorder("<")).tobytes()
    members |= _network_members(fitted.network)
    with replacing(path) as draft:
        _write(members, draft, 6)
        if rows:
            with replacing(rows_beside(path)) as beside:
                _write(rows, beside, 1)


def _write(members: dict[str, bytes], path: Path, level: int) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            # An entry made this way has a fixed date, so equal models give equal files.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, level)


def load(path: PathLike, rows: Path | None = None) -> Fitted:
    """`rows` is the file with its history, if that is wanted."""
    try:
        with zipfile.ZipFile(path) as archive:
            return _read(archive, rows)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise FaultwiseError(f"{path}: {error.strerror}; name a file that `fit` wrote") from None
    except FaultwiseError as error:
        raise FaultwiseError(f"{path}: {error}") from None
    except _DAMAGE:
        raise FaultwiseError(
            f"{path}: not a Faultwise model, or a damaged one; restore it or fit it again"
        ) from None


_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    ArithmeticError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


def _read(archive: zipfile.ZipFile, rows: Path | None) -> Fitted:
    require([member.compress_type in _PACKINGS for member in archive.infolist()])
    unpacked = sum(member.file_size for member in archive.infolist())
    if unpacked > MOST_BYTES or archive.getinfo(_MANIFEST).file_size > _MOST_MANIFEST_BYTES:
        raise FaultwiseError(f"unpacks to {unpacked:,} bytes, which is more than any model has")
    manifest = json.loads(archive.read(_MANIFEST))
    require(manifest["format"] == FORMAT and manifest["version"] >= 1)
    if manifest["version"] > VERSION:
        raise FaultwiseError(
            f"is in format {manifest['version']}, newer than this Faultwise's {VERSION}; upgrade it"
        )
    json.dumps(manifest, ensure_ascii=False).encode()  # refuses names that are not valid Unicode
    layout = Layout.from_json(json.dumps(manifest["layout"]))
    is_current, members = manifest["version"] == VERSION, Members(archive)
    background, derivation, rules = (
        _knowledge(manifest, layout) if is_current else (Background(), Derivation.none(layout), ())
    )
    modelled = model_layout(derivation, rules)
    laws = [Relation.from_json(law, len(modelled.signals)) for law in manifest["laws"]]
    inputs = Inputs(modelled, rule_count=len(rules)).unlimited(laws)
    components = tuple(
        Component(str(part["name"]), tuple(map(int, part["sensors"])), int(part["quorum"]))
        for part in manifest["components"]
    )
    require(all(part.quorum > 0 for part in components))
    labels, summary, caveats = (
        tuple(map(str, manifest[field])) for field in ("labels", "summary", "caveats")
    )
    require(len(set(labels)) == len(labels) > 0)
    false_alarms, seed = float(manifest["false_alarms"]), int(manifest["seed"])
    require(0 < false_alarms <= MOST_FALSE_ALARMS and seed >= 0)
    if is_current:
        inputs, settings = _with_angles_and_limits(inputs, members), _settings(manifest["settings"])
        others = len(components) + len(blamed_by(rules))
        model = read_model(members, settings, derivation.packed, inputs, len(labels), others)
    else:
        model = format1.read_model(members, inputs, len(labels), len(components))
    parts = components, labels, model, false_alarms, seed, summary, caveats
    fitted = Fitted(background, derivation, rules, inputs, *parts)
    if not is_current:
        return replace(fitted, earlier_fingerprint=state1.fingerprint_of(fitted, archive))
    fields = manifest["history"]
    return replace(
        fitted,
        headrooms={
            name: Headroom(
                *(None if number is None else stored_number(number) for number in numbers)
            )
            for name, numbers in dict(manifest["headrooms"]).items()
        },
        history=_load_history(rows, fields, len(layout.signals)) if rows and fields else None,
        network=_read_stored_network(archive),
        ancestors=tuple(bytes.fromhex(own).hex() for own in manifest["ancestors"]),
        earlier_fingerprint=bytes.fromhex(manifest["earlier_fingerprint"]).hex(),
    )


def _knowledge(
    manifest: dict[str, Any], layout: Layout
) -> tuple[Background, Derivation, tuple[Law, ...]]:
    derivation = Derivation.from_json(manifest["derivation"], layout)
    rules = tuple(map(Law.from_json, manifest["rules"]))
    require(len(rules) < len(derivation.sources))
    return Background.from_json(manifest["background"]), derivation, rules


def _with_angles_and_limits(inputs: Inputs, members: Members) -> Inputs:
    angles, signals = members.array("angles", ANGLE, -1), len(inputs.layout.signals)
    require(within(angles["signal"], signals) and within(angles["anchor"] + 1, signals + 1))
    return replace(
        inputs, angles=angles, limits=members.array("limits", np.float64, len(inputs.laws), 2)
    )


def _settings(stored: dict[str, Any]) -> Records:
    values = {name: float(stored[name]) for name in DEFAULTS}
    require([1e-3 < value < 1e9 for value in values.values()])
    require([value >= 1 for name, value in values.items() if name.endswith("_span")])
    return settings_of(values)


def _history_members(history: History) -> dict[str, bytes]:
    """The values go column by column and byte by byte, which packs far better."""
    rows = history.rows
    columns = np.ascontiguousarray(rows.values.T, "<f8")
    planes = columns.view(np.uint8).reshape(len(columns), -1, _FLOAT_BYTES).transpose(0, 2, 1)
    return {
        "values": planes.tobytes(),
        "elapsed": rows.elapsed.astype("<i8").tobytes(),
        "keys": rows.keys.astype("<i8").tobytes(),
        "labels": rows.labels.astype("<i8").tobytes(),
    }


def _history_fields(history: History, members: dict[str, bytes]) -> dict[str, Any]:
    """What the model's own manifest says of them."""
    checksums = {name: zlib.crc32(content) for name, content in members.items()}
    return {
        "labels": history.names,
        "labels_lead": history.rows.labels_lead,
        "checksums": checksums,
    }


def _load_history(path: Path, fields: dict[str, Any], signals: int) -> History | None:
    """None if the file is absent, or is not this model's. A model diagnoses without it."""
    try:
        with zipfile.ZipFile(path) as archive:
            sizes = sum(member.file_size for member in archive.infolist())
            checksums = {member.filename: member.CRC for member in archive.infolist()}
            if checksums == fields["checksums"] and sizes < _MOST_HISTORY_BYTES:
                return _read_history(Members(archive), fields, signals)
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error):
        pass
    return None


def _read_history(members: Members, fields: dict[str, Any], signals: int) -> History:
    names = tuple(map(str, fields["labels"]))
    elapsed = members.array("elapsed", np.int64, -1)
    labels = members.array("labels", np.int64, len(elapsed))
    keys = members.array("keys", np.int64, len(elapsed))
    require(within(labels + 1, len(names) + 1) and within(elapsed, 2**62) and elapsed[0] == 0)
    planes = np.frombuffer(members.archive.read("values"), np.uint8)
    rows = planes.reshape(signals, _FLOAT_BYTES, len(elapsed)).transpose(2, 0, 1)
    values = np.ascontiguousarray(rows).view("<f8")[:, :, 0].astype(np.float64)
    require(~(np.abs(values) > 1e150))
    return History(
        Training(values, elapsed, labels, len(names), bool(fields["labels_lead"]), keys), names
    )


def _network_members(network: "DynamicNetwork | None") -> dict[str, bytes]:
    if network is None:
        return {}
    from faultwise.network.formats import to_bytes

    return {_NETWORK: to_bytes(network, Path(_NETWORK))}


def _read_stored_network(archive: zipfile.ZipFile) -> "DynamicNetwork | None":
    if _NETWORK not in archive.namelist():
        return None
    from faultwise.filtering.engines.engine import Plant
    from faultwise.network.formats import from_bytes

    return Plant(from_bytes(archive.read(_NETWORK), Path(_NETWORK))).network
