"""Compiling the step of diagnosis before there is a model, while a first fit does other work."""

import numpy as np

from faultwise.diagnoser.evidence.coverage import LOAD
from faultwise.diagnoser.evidence.sensors import SENSOR_TRAITS
from faultwise.diagnoser.healthy.context import Context, Cycle, Modes
from faultwise.diagnoser.healthy.inputs import Inputs
from faultwise.diagnoser.healthy.regressions import CHANNEL, joined
from faultwise.diagnoser.healthy.residuals import LOCAL, RELATION, Healthy
from faultwise.diagnoser.hypotheses.likelihood import Hypotheses
from faultwise.diagnoser.labels.pool import Labels
from faultwise.diagnoser.model import Model
from faultwise.diagnoser.settings import settings_for
from faultwise.diagnoser.stepping import evidence_of
from faultwise.indicators.expressions.derivation import Derivation
from faultwise.logs import Layout, Signal


def compile_step() -> None:
    """Run a blank model, whose arrays have the types of any other's, on no rows."""
    inputs, none = Inputs(Layout((Signal("signal"),))), joined([])
    context, channels = Context(Cycle.none(1), Modes.one(1)), np.zeros((1, 1), CHANNEL)
    traits, local = np.zeros((1, 1), RELATION), np.zeros((1, 1, 1), LOCAL)
    model = Model(
        settings_for(is_labelled=False),
        Derivation.none(inputs.layout).packed,
        Healthy(inputs.recipe, context, channels, none, none, none, traits, local),
        np.zeros(0, LOAD),
        Hypotheses.blank(np.zeros((1, 1), SENSOR_TRAITS), np.zeros(1, np.int64), 1),
        Labels.blank(1, 1),
    )
    evidence_of(model, inputs, np.zeros((0, 1)), np.zeros(0, np.int64))
