"""The MODEL that a command is given: a fitted diagnoser, a network, or a folder of models."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from faultwise.errors import FaultwiseError
from faultwise.files import PathLike

if TYPE_CHECKING:
    from faultwise.diagnoser import Diagnosed, Diagnoser
    from faultwise.network import DynamicNetwork, Network


def read_model(path: PathLike) -> Diagnoser | DynamicNetwork | Network:
    """By the file's suffix. A diagnoser comes without its training rows."""
    from faultwise.diagnoser import load
    from faultwise.network import SUFFIXES, read_network

    is_network = Path(path).suffix.lower() in SUFFIXES
    return read_network(path) if is_network else load(path, history=False)


def examine(
    model: Diagnoser | DynamicNetwork | Network, logs: Any, expected: bool = False, **options: Any
) -> Diagnosed:
    """`Diagnoser.examine` or `examine_network`. A network has no expected values."""
    from faultwise import diagnoser

    if isinstance(model, diagnoser.Diagnoser):
        return model.examine(logs, expected=expected, **options)
    return diagnoser.examine_network(model, logs, **options)


def model_files(folder: Path) -> dict[str, Path]:
    """The models that `fit` wrote into a folder, by their case-folded stems."""
    files = {path.stem.casefold(): path for path in sorted(folder.glob("[!.]*.fw"))}
    if not files:
        raise FaultwiseError(f"{folder}: holds no model; name the folder that `fit` wrote")
    return files
