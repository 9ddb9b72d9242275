"""What a user may say about a stream, and the sizes past which its messages are refused."""

from dataclasses import dataclass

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
