"""The public face of every filter."""

from typing import Any

from faultwise.errors import FaultwiseError
from faultwise.filtering.engines.methods import FilterOptions
from faultwise.filtering.model import CompiledNetwork
from faultwise.filtering.network_filter import NetworkFilter
from faultwise.filtering.protocol import Filter, Model, State
from faultwise.network import DynamicNetwork, Network


class Monitor:
    """Follow a system's health, sample by sample or over a whole log.

    `model` is a network, a diagnoser, or another monitor's `model`, whose compiled parts are then
    shared. For a network, `method` and `options` are those of `FilterOptions`.

    `step`, `run`, `reset`, `state` and `restore` are the filter's own methods, as `Filter` gives
    them, so a monitor adds nothing to the cost of a step.
    """

    def __init__(
        self,
        model: DynamicNetwork | Network | CompiledNetwork | Model,
        method: str = "auto",
        **options: Any,
    ) -> None:
        if isinstance(model, DynamicNetwork | Network):
            model = CompiledNetwork(model, FilterOptions.of(method=method, **options))
        elif not isinstance(model, CompiledNetwork | Model):
            raise FaultwiseError(
                f"a monitor needs a network or a diagnoser, not {model!r:.60}; "
                "open a file with read_network or load"
            )
        elif method != "auto" or options:
            raise FaultwiseError("this model has its filter already; drop the method and options")
        self.model = model
        self._filter: Filter = (
            NetworkFilter(model) if isinstance(model, CompiledNetwork) else model.start_filter()
        )
        self.step = self._filter.step
        self.run = self._filter.run
        self.reset = self._filter.reset
        self.state = self._filter.state
        self.restore = self._filter.restore

    @property
    def method(self) -> str:
        """The filter in use now. Under "auto", this says whether it is exact."""
        return self._filter.method

    def smooth(self, logs: Any, **options: Any) -> Any:
        """As `run`, but each row's belief is given its whole run, later rows included."""
        if not isinstance(self._filter, NetworkFilter):
            raise FaultwiseError("only a network's monitor can smooth; use run")
        return self._filter.smooth(logs, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        return Monitor, (self.model,), self.state()

    def __setstate__(self, state: State) -> None:
        self.restore(state)

    def __repr__(self) -> str:
        return f"<Monitor, {self.method}>"
