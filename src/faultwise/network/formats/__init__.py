"""Network files. Each format is a module with `read` and `write`, imported only when used."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from io import BytesIO
from pathlib import Path
from types import ModuleType
from typing import Literal, overload

from faultwise.errors import FaultwiseError, listing
from faultwise.files import PathLike, replacing
from faultwise.network.drafts import Draft, build, check_cell_count, check_node_count
from faultwise.network.formats import tags
from faultwise.network.formats.document import Document
from faultwise.network.model import DynamicNetwork, Network
from faultwise.network.settings import within
from faultwise.network.slices import CONVENTIONS, fold, lay_out

MAX_FILE_BYTES = 64 * 2**20
_FORMATS = {
    ".bif": "bif",
    ".bifxml": "xmlbif",
    ".xmlbif": "xmlbif",
    ".xml": "xmlbif",
    ".net": "hugin",
    ".xdsl": "xdsl",
}
SUFFIXES = (*_FORMATS, ".toml")
# aGrUM's spelling, so that its tools for dynamic networks take our files.
_WRITTEN_SLICES = ("0", "t")


@overload
def read_network(path: PathLike, *, dynamic: Literal[True]) -> DynamicNetwork: ...
@overload
def read_network(path: PathLike, *, dynamic: bool = False) -> Network | DynamicNetwork: ...
def read_network(path: PathLike, *, dynamic: bool = False) -> Network | DynamicNetwork:
    """Read a BIF, XMLBIF, Hugin, GeNIe or component file.

    With `dynamic`, X0 and Xt, or X_0 and X_1, are the two slices of X. A file with temporal arcs
    is dynamic without being asked.
    """
    with _errors_naming(path):
        if Path(path).suffix.lower() != ".toml":
            return _read_format(Path(path), dynamic)
        from faultwise.network.formats import toml

        def imported(name: str, two_slices: bool) -> Network | DynamicNetwork:
            with _errors_naming(name):
                return _read_format(Path(path).parent / name, dynamic or two_slices)

        return toml.read(_content(Path(path)), Path(path).stem, imported)


def write_network(network: Network | DynamicNetwork, path: PathLike) -> None:
    """Write a network in the format that the suffix names, whole or not at all.

    A file that would be past the limits of `read_network` is refused.
    """
    with _errors_naming(path):
        content = to_bytes(network, Path(path))
    with replacing(path) as draft:
        draft.write_bytes(content)


def to_bytes(network: Network | DynamicNetwork, path: Path) -> bytes:
    """What a file of that name would hold."""
    module = _format(path)
    whole = network.later if isinstance(network, DynamicNetwork) else network
    fields = {"name": whole.name, "description": whole.description, **tags.formula_fields(whole)}
    if isinstance(network, DynamicNetwork):
        if not (hasattr(module, "has_plate_form") and module.has_plate_form(network)):
            network, fields["slices"] = lay_out(network, _WRITTEN_SLICES), "2"
    elif any(node.previous for node in network):
        raise FaultwiseError("this is one slice of a dynamic network; write the whole of it")
    tag = tags.encode({field: value for field, value in fields.items() if value})
    with within("not written, as it could not be read again"):
        return _written(network, tag, module)


def _written(network: Network | DynamicNetwork, tag: str, module: ModuleType) -> bytes:
    slices = (network.first, network.later) if isinstance(network, DynamicNetwork) else (network,)
    for nodes in slices:
        check_node_count(len(nodes.nodes))
        check_cell_count(sum(node.table.size for node in nodes))
    buffer = BytesIO()
    for line in module.write(network, tag):
        buffer.write(f"{line}\n".encode())
        _check_bytes(buffer.tell())
    content = buffer.getvalue()
    syntax = "markup" if content.startswith(b"<") else "grammar"
    import_module(f"{__name__}.{syntax}").check_size(content)
    return content


def _check_bytes(count: int) -> None:
    if count > MAX_FILE_BYTES:
        raise FaultwiseError(f"it is past the limit of {MAX_FILE_BYTES >> 20} MB for a network")


@contextmanager
def _errors_naming(path: PathLike) -> Iterator[None]:
    try:
        with within(str(path)):
            yield
    except UnicodeDecodeError:
        raise FaultwiseError(f"{path}: this is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise FaultwiseError(f"{path}: cannot be read: {error.strerror}") from None


def _format(path: Path) -> ModuleType:
    if path.suffix.lower() not in _FORMATS:
        raise FaultwiseError(f"its suffix names no network format; use {listing(_FORMATS)}")
    return import_module(f"{__name__}.{_FORMATS[path.suffix.lower()]}")


def _content(path: Path) -> bytes:
    with path.expanduser().open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    _check_bytes(len(content))
    return content


def _read_format(path: Path, dynamic: bool) -> Network | DynamicNetwork:
    _format(path)
    return from_bytes(_content(path), path, dynamic)


def from_bytes(content: bytes, path: Path, dynamic: bool = False) -> Network | DynamicNetwork:
    """The reverse of `to_bytes`."""
    _check_bytes(len(content))
    document: Document = _format(path).read(content)
    fields = {field: values[0] for field, values in tags.decode(document.tag).items()}
    name = fields.get("name") or document.name or path.stem
    description = fields.get("description", document.description)

    def network(drafts: Sequence[Draft]) -> Network:
        built = tags.from_plain(build(drafts, name, description), {d.name: d.tag for d in drafts})
        return tags.with_formula_fields(built, document.tag)

    first = network(document.drafts)
    if document.later:
        return DynamicNetwork(first, network(document.later))
    if "slices" in fields:
        return fold(first, [_WRITTEN_SLICES])
    return fold(first, CONVENTIONS) if dynamic else first
