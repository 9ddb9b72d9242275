"""A model's graph, as SVG."""

from faultwise.diagnoser.fitted import Fitted
from faultwise.diagnoser.results.equations import equations_of
from faultwise.drawing import Box, Svg, draw_graph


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
