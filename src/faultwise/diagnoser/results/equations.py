"""A model's relations as an engineer reads them: formulas, arcs and fault signatures."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from faultwise.diagnoser.fitted import Fitted
from faultwise.diagnoser.healthy.regressions import CELLS, LAGS, SPANS
from faultwise.indicators.expressions import notation

if TYPE_CHECKING:
    from faultwise.drawing import Svg

_MAIN_SHARE = 0.2  # of the strongest term's effect
_MOST_MAIN = 3
_LONGEST_LAW = 50


class Equation(NamedTuple):
    """signal = formula, give or take `scale`, while the plant is healthy."""

    signal: str
    formula: str
    scale: float
    reads: tuple[str, ...]
    """The signals that matter most in it, the strongest first."""
    law: str
    """The nonlinear indicator that it mostly is, if that is short enough to quote."""
    is_rule: bool = False
    """If so, `signal` is the rule's name, and `formula` all of it."""

    def __str__(self) -> str:
        if self.is_rule:
            return f"{self.formula} ± {self.scale:.2g}"
        return f"{self.signal} = {self.formula} ± {self.scale:.2g}"


def equations_of(fitted: Fitted) -> list[Equation]:
    """Those of the plant at work, which come before any other mode's."""
    inputs, (equations, terms) = fitted.inputs, fitted.model.healthy.steady
    names, plain = inputs.layout.names, inputs.plain_count
    found = []
    for subject, equation in zip(fitted.subjects, equations, strict=False):
        own = terms[equation["first"] : equation["last"]]
        own = own[np.argsort(-own["imputation_variance"], kind="stable")]
        formula, reads, indicator = f"{equation['intercept']:.5g}", list[str](), ""
        for cell, imputation_variance, slope in own.tolist():
            position, lag = divmod(cell, CELLS)
            if position < plain:
                text, signals = inputs.name(position), [inputs.subjects[position]]
            else:
                law = inputs.laws[position - plain].expected
                text, signals = f"({notation.text(law, names)})", list(law.signals)
                if not reads and abs(slope - 1) < 0.15 and len(text) <= _LONGEST_LAW:
                    indicator = text[1:-1]
            if lag:
                text = f"lag({text}, {lag})" if lag < LAGS else f"mean({text}, {SPANS[lag - LAGS]})"
            formula += f" {'-' if slope < 0 else '+'} {abs(slope):.5g}*{text}"
            if imputation_variance >= _MAIN_SHARE**2 * own["imputation_variance"][0]:
                reads += [names[signal] for signal in signals]
        main = tuple(dict.fromkeys(reads))[:_MOST_MAIN]
        found.append(Equation(subject, formula, float(equation["scale"]), main, indicator))
    for at, rule in zip(inputs.rules, fitted.laws, strict=True):
        found[at] = Equation(rule.name, rule.formula, found[at].scale, tuple(rule.slopes), "", True)
    return found


def signatures_of(fitted: Fitted) -> dict[str, dict[str, str]]:
    """For each labelled fault, the relations that it moves: "+", "-", or "~" for unsteady."""
    signatures, changes = {}, fitted.model.labels.signatures[1:]
    for label, (level, size, volatility) in zip(fitted.labels[1:], changes, strict=True):
        swings = np.where((size > 0.4) | (volatility > 0.4), "~", "")
        marks = np.where(np.abs(level) > 0.4, np.where(level > 0, "+", "-"), swings)
        signatures[label] = {s: str(m) for s, m in zip(fitted.subjects, marks, strict=True) if m}
    return signatures


def offset_signatures_of(fitted: Fitted) -> dict[str, dict[str, str]]:
    """For each sensor and component, the relations that move most when it reads too high."""
    hypotheses, signatures = fitted.model.hypotheses, dict[str, dict[str, str]]()
    for fault, name in list(enumerate(fitted.candidates))[len(fitted.labels) :]:
        own = hypotheses.slopes[slice(*hypotheses.starts[0, fault : fault + 2])]
        sizes = np.abs(own["steady"]) * hypotheses.sensor_traits["weight"][0, own["relation"]]
        if sizes.any():
            signatures[name] = {
                fitted.subjects[slope["relation"]]: "+" if slope["steady"] > 0 else "-"
                for slope in own[sizes >= _MAIN_SHARE * sizes.max()]
            }
    return signatures


def draw_model(fitted: Fitted) -> "Svg":
    """An arrow leads to each signal from those that matter most in its relation."""
    from faultwise.drawing import Box, draw_graph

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
