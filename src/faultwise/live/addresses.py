"""The address of a broker or a server, as a user writes it."""

from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from faultwise.errors import FaultwiseError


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
