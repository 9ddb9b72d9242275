"""What a monitor needs from a model, so that it can follow one without knowing its kind."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, Protocol, runtime_checkable

from numpy.typing import NDArray

NOT_ASSESSED = "not assessed"
"""The diagnosis of a row that the model cannot speak for. It is no alarm."""
PLANT_FAULT = "plant fault"
"""A node of this name has a state for each fault, so a diagnosis names the state."""
Sample = Mapping[str, Any]
"""One instant's readings by name. A name that is absent, None or NaN was not read."""

State = Mapping[str, NDArray[Any]]
"""All that a filter remembers, as plain arrays that `numpy.savez` can keep."""


class Filter(Protocol):
    """A belief about one system's health, kept up to date."""

    @property
    def method(self) -> str:
        """A name for how the belief is kept, such as "exact"."""

    def step(self, sample: Sample, steps: int = 1) -> Any:
        """Take in a sample that comes `steps` steps after the last one."""

    def run(self, logs: Any, **options: Any) -> Any:
        """Follow each run of a table, or list of tables, from its start. The belief is kept."""

    def reset(self) -> None:
        """Forget every sample."""

    def state(self) -> State:
        """A copy of the belief."""

    def restore(self, state: State) -> None:
        """Go on from a belief that `state` gave."""


@runtime_checkable
class Monitorable(Protocol):
    """Anything that knows how its health evolves and how likely a sample is."""

    def start_filter(self) -> Filter:
        """A filter that has seen nothing. Filters of one model share its compiled parts."""


def split_faults(names: str, known: Collection[str]) -> Iterator[str]:
    """Faults are joined by +, which a name may hold too."""
    parts = names.split("+")
    while parts:
        count = next((n for n in range(len(parts), 1, -1) if "+".join(parts[:n]) in known), 1)
        yield "+".join(parts[:count])
        del parts[:count]
