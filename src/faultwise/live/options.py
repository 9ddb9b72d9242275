"""What a user may say about a stream and its address, and the limits on its messages."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from faultwise.errors import FaultwiseError

MOST_LINE_BYTES = 2**20
MOST_KEYS = 20_000
MOST_ASSETS = 10_000
MOST_BELIEF_BYTES = 2**30
MOST_NAME_LENGTH = 200
MOST_TEXT_LENGTH = 2_000


@dataclass(frozen=True)
class WatchOptions:
    """Each key is by default the obvious one, and "" for none."""

    asset: str | None = None
    """The key that names a sample's asset."""
    run: str | None = None
    time: str | None = None
    sequence: str | None = None
    """The key of a number that rises with each of an asset's samples."""
    period: float | None = None
    """The time that one step of the model stands for."""
    day_first: bool | None = None
    decimal: str | None = None
    episodes: bool = False
    """Whether to reply only where a case starts or ends."""
    probabilities: bool = False
    """Whether a reply has a key "P(name)" for every fault."""
    most_assets: int | None = None
    """By default MOST_ASSETS, or as many as have MOST_BELIEF_BYTES between them."""

    def __post_init__(self) -> None:
        if self.period is not None and not 0 < self.period < float("inf"):
            raise FaultwiseError(f"--period must be a time above 0, not {self.period}")
        if self.most_assets is not None and self.most_assets < 1:
            raise FaultwiseError(f"--most-assets must be 1 or more, not {self.most_assets}")
        if self.decimal not in (None, ".", ","):
            raise FaultwiseError(f"--decimal must be '.' or ',', not {self.decimal!r}")


class Address(NamedTuple):
    scheme: str
    user: str | None
    host: str
    port: int
    path: str


def read_address(text: str, option: str, ports: Mapping[str, int], form: str) -> Address:
    """`ports` has each scheme's usual one, and `form` is shown if the text is no address."""
    try:
        url = urlsplit(text)
        host, port = url.hostname or "", url.port or ports[url.scheme]
        is_sound = url.scheme in ports and host.encode("idna")
    except (ValueError, KeyError):
        is_sound = False
    if not is_sound or (url.path.strip("/") and "PATH" not in form):
        raise FaultwiseError(f"--{option} must be {form}")
    if url.password is not None:
        raise FaultwiseError(
            f"other users can see a password in --{option}; "
            f"put it in FAULTWISE_{option.upper()}_PASSWORD or --password-file"
        )
    return Address(url.scheme, url.username and unquote(url.username), host, port, url.path)
