"""A centrifugal pump whose speed, valve and surroundings wander, and whose temperatures lag."""

import numpy as np
import polars as pl
from scipy.signal import lfilter

from faultwise.arrays import Floats

FAULTS = ("wear", "blockage", "leak", "friction", "flow meter reads high", "fouling")


def wandering(rng: np.random.Generator, rows: int, memory: float) -> Floats:
    """An AR(1) series of unit variance, whose time constant is `memory` rows."""
    kept, innovations = 1 - 1 / memory, rng.normal(size=rows)
    innovations[1:] *= np.sqrt(1 - kept**2)
    return lfilter([1], [1, -kept], innovations)


def lagging(series: Floats, span: float) -> Floats:
    """A first-order lag of `span` rows."""
    return lfilter([1 / span], [1, 1 / span - 1], series - series[0]) + series[0]


def read(rng: np.random.Generator, **signals: tuple[Floats, Floats | float]) -> pl.DataFrame:
    """Each signal is its true values and the noise of its sensor."""
    return pl.DataFrame({name: rng.normal(*signal) for name, signal in signals.items()})


def simulate(rng: np.random.Generator, sizes: Floats) -> pl.DataFrame:
    """`sizes` is rows x FAULTS, where 1 is a fault's usual size."""
    rows, (wear, clog, leak, bearing, flow_bias, fouling) = len(sizes), sizes.T
    speed = np.maximum(
        0.85 + 0.14 * wandering(rng, rows, 700) + 0.07 * wandering(rng, rows, 80), 0.3
    )
    valve = np.clip(0.65 + 0.15 * wandering(rng, rows, 400), 0.15, 1)
    air, resistance = 18 + 7 * wandering(rng, rows, 3000), (1 + 0.2 * clog) / valve**2
    flow = 2 * speed * np.sqrt((1 - 0.08 * wear) / (resistance + 1))
    power = speed**3 * (0.4 + 0.5 * flow / speed) * (1 + 0.06 * bearing)
    return read(
        rng,
        speed=(speed, 0.003),
        valve=(valve, 0.003),
        air=(air, 0.1),
        flow=(flow + 0.06 * flow_bias, 0.01),
        delivery=(flow * (1 - 0.05 * leak), 0.01),
        head=(resistance * flow**2, 0.02),
        power=(power, 0.006),
        water=(lagging(air + 25 * power / (flow + 0.3) * (1 + 0.15 * fouling), 8), 0.15),
        casing=(lagging(air + 20 * speed**2 * (1 + 0.15 * bearing), 15), 0.15),
    )
