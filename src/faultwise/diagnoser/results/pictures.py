"""A model's graph and a diagnosis, as SVG."""

from collections import Counter

import numpy as np

from faultwise.diagnoser.episodes import Diagnosed
from faultwise.diagnoser.fitted import Fitted
from faultwise.diagnoser.results.equations import equations_of
from faultwise.drawing import Box, Panel, Span, Svg, draw_graph, draw_series

_MOST_SIGNALS = 4
_MOST_CONSULTED = 200


def draw_model(fitted: Fitted) -> Svg:
    """An arrow leads to each signal from those that matter most in its relation."""
    inputs, equations = fitted.inputs, equations_of(fitted)
    targets = [inputs.layout.names[signal] for signal in inputs.subjects[fitted.channels]]
    arrows = dict.fromkeys(
        (source, target)
        for target, equation in zip(targets, equations, strict=True)
        for source in equation.reads
    )
    explained = {target for _, target in arrows}
    names = dict.fromkeys([*inputs.layout.names, *(source for source, _ in arrows)])
    boxes = [Box(name, tone="signal" if name in explained else "plain") for name in names]
    return draw_graph(boxes, arrows)


def draw_diagnosis(diagnosis: Diagnosed) -> Svg:
    table = diagnosis.episode_table
    weights = Counter[int]()
    for episode in diagnosis.episodes_at(diagnosis.longest(_MOST_CONSULTED)):
        for place, position in enumerate(episode.signals, 1):
            weights[position] += (episode.stop - episode.start) // place**2
    panels = [Panel("Chance of a fault", {"": diagnosis.fault_chance}, limits=(0, 1))]
    for position, _ in weights.most_common(_MOST_SIGNALS):
        signal, measured, expected, _ = diagnosis.comparison(position)
        lines = {"measured": measured} | ({} if expected is None else {"expected": expected})
        panels.append(Panel(signal.name, lines))
    times = diagnosis.clock if diagnosis.has_one_clock else np.arange(1, len(diagnosis.log) + 1)
    if diagnosis.has_one_clock and diagnosis.is_dated:
        times = (times * 1000).astype("datetime64[ms]")
    # Labels go to whichever comes first, so blips must not crowd out the long episodes.
    least = len(diagnosis.log) / 100 if len(table) > _MOST_SIGNALS else 0
    spans = [
        Span(start, stop, name if stop - start >= least else "")
        for start, stop, name, _ in table.iter_rows()
    ]
    return draw_series(panels, times, spans)
