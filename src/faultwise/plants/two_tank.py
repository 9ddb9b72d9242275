"""Two coupled water tanks with 12 faults: our reconstruction of the DT4X benchmark.

A PI controller drives a pump (command `Up` in %, flow `Qp` in L/s) to hold the level of tank 1.
Water passes to tank 2 through a small bypass and an on/off valve (position `Ub`), which keeps
tank 2 near a wanted level, and leaves as `Q0` (L/s). `y1` and `y2` are the levels in metres, `P1`
and `P2` the bottom pressures in pascals. The wanted level of tank 2 is not logged, and wanders
within and between runs. A row is one second.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from faultwise.arrays import Floats
from faultwise.errors import FaultwiseError, suggestion

NORMAL = "normal"
SIGNALS = ("Q0", "Ub", "Up", "P1", "P2", "y1", "y2", "Qp")

# Each fault's magnitude at size 1.
_FULL_SIZE = {
    "controller_offset": 0.08,  # metres added to the level that it holds
    "pump_worn": 0.4,  # share of the flow lost
    "pump_command_sensor": 0.3,  # share by which Up reads low
    "valve_position_sensor": 0.4,  # added to Ub
    "pump_flow_sensor": 0.3,  # share by which Qp reads high
    "tank_1_leak": 0.04,  # L/s under a metre of water
    "tank_2_leak": 0.06,
    "level_1_reads_high": 0.03,  # metres added to y1
    "level_1_reads_low": 0.08,  # share by which y1 reads low
    "level_2_reads_high": 0.04,  # metres added to y2
    "valve_stuck_open": 1.0,
    "valve_stuck_shut": 1.0,
}
FAULTS = tuple(_FULL_SIZE)

_LITRES_PER_METRE = 15.4
_PASCALS_PER_METRE = 9810.0
_BYPASS, _VALVE, _OUTLET = 0.05, 0.25, 0.16  # L/s under a metre of head
_PUMP_LITRES_PER_PERCENT = 0.004
_PROPORTIONAL_GAIN, _INTEGRAL_GAIN = 250.0, 4.0
_LEVEL_1 = 0.5
_VALVE_BAND = 0.02
_TYPICAL = np.array([0.07, 0.0, 18.0, 4900.0, 2000.0, 0.5, 0.2, 0.07])  # Ub is free of noise
_SETTLING_ROWS = 120


@dataclass(frozen=True)
class Episode:
    """A fault from row `start` until it is repaired at row `stop`. Size 1 is a large fault."""

    fault: str
    start: int
    stop: int | None = None
    size: float = 0.7

    def __post_init__(self) -> None:
        if self.fault not in FAULTS:
            raise FaultwiseError(f"no fault {self.fault!r}; {suggestion(self.fault, FAULTS)}")
        if self.start < 0 or (self.stop is not None and self.stop <= self.start):
            raise FaultwiseError(f"{self.fault}: give rows with 0 <= start < stop")


def simulate(
    runs: int = 26,
    rows: int = 1000,
    *,
    noise: float = 0.0,
    seed: int = 0,
    faults: Sequence[str] = FAULTS,
    effect: bool = False,
) -> list[pl.DataFrame]:
    """Runs that take turns: one healthy throughout, then one for each of `faults`.

    Onset and size vary by run, and three faults in ten are repaired before their run ends.
    `noise` and `effect` are as in `play`.
    """
    random = np.random.default_rng([seed, 0])
    schedules: list[list[Episode]] = []
    for run in range(runs):
        turn = run % (len(faults) + 1)
        start = int(rows * random.uniform(0.15, 0.5))
        stop = int(rows * random.uniform(0.8, 0.95)) + 1 if random.random() < 0.3 else None
        size = random.uniform(0.4, 1.0)
        schedules.append([Episode(faults[turn - 1], start, stop, size)] if turn else [])
    return play(schedules, rows, noise=noise, seed=seed, effect=effect)


def play(
    schedules: Sequence[Sequence[Episode]],
    rows: int = 1000,
    *,
    noise: float = 0.0,
    seed: int = 0,
    effect: bool = False,
) -> list[pl.DataFrame]:
    """One run for each schedule of faults. Where episodes overlap, the later one gives the label.

    `noise` is each sensor's standard deviation as a share of its typical reading. `effect` adds
    a column of that name, which is false on healthy rows and where a stuck valve is where it was
    told to be.
    """
    total = _SETTLING_ROWS + rows
    magnitudes = {fault: np.zeros((total, len(schedules)), np.float32) for fault in FAULTS}
    labels = np.zeros((len(schedules), rows), np.int64)
    for run, schedule in enumerate(schedules):
        for episode in schedule:
            span = slice(episode.start, episode.stop)
            magnitude = episode.size * _FULL_SIZE[episode.fault]
            magnitudes[episode.fault][_SETTLING_ROWS:, run][span] = magnitude
            labels[run, span] = 1 + FAULTS.index(episode.fault)

    random = np.random.default_rng([seed, 1])
    wanted = _wandering_level(random, total, len(schedules))
    errors = noise * _TYPICAL * random.standard_normal((total, len(schedules), len(SIGNALS)))
    readings = _integrate(magnitudes, wanted, errors)

    told_open = readings[:-1, :, SIGNALS.index("Ub")].T[:, -rows:] > 0.5
    hidden = np.where(told_open, FAULTS.index("valve_stuck_open"), FAULTS.index("valve_stuck_shut"))
    shows = (labels > 0) & (labels != 1 + hidden)
    names = pl.Series("fault", (NORMAL, *FAULTS))
    return [
        pl.DataFrame(readings[_SETTLING_ROWS:, run], schema=SIGNALS, orient="row").with_columns(
            names.gather(labels[run]), *([pl.Series("effect", shows[run])] if effect else [])
        )
        for run in range(len(schedules))
    ]


def _wandering_level(random: np.random.Generator, rows: int, runs: int) -> Floats:
    seconds = np.arange(rows)[:, None]
    level = random.uniform(0.17, 0.24, runs)
    for period in (900.0, 250.0):
        cycles = seconds / (period * random.uniform(0.7, 1.4, runs)) + random.random(runs)
        level = level + 0.02 * np.sin(2 * np.pi * cycles)
    return level


def _integrate(magnitudes: dict[str, Floats], wanted: Floats, errors: Floats) -> Floats:
    """Euler steps for all runs at once. Readings are indexed by row, run and signal."""
    readings = errors.copy()
    level_1, level_2 = np.full_like(wanted[0], _LEVEL_1), wanted[0]
    command = _OUTLET * np.sqrt(level_2) / _PUMP_LITRES_PER_PERCENT
    inflow = command * _PUMP_LITRES_PER_PERCENT
    told_open, last_error = np.zeros_like(level_1), np.zeros_like(level_1)
    for row, reading in enumerate(readings):
        fault = {name: values[row].astype(float) for name, values in magnitudes.items()}
        opening = np.where(fault["valve_stuck_open"], 1.0, told_open)
        opening = np.where(fault["valve_stuck_shut"], 0.0, opening)
        head = level_1 - level_2
        passing = (_BYPASS + _VALVE * opening) * np.sign(head) * np.sqrt(np.abs(head))
        gain_1 = inflow - passing - fault["tank_1_leak"] * np.sqrt(level_1)
        gain_2 = passing - (_OUTLET + fault["tank_2_leak"]) * np.sqrt(level_2)
        level_1 = np.maximum(level_1 + gain_1 / _LITRES_PER_METRE, 0.0)
        level_2 = np.maximum(level_2 + gain_2 / _LITRES_PER_METRE, 0.0)

        # The controllers act on the readings, noise and sensor faults included.
        q0, ub, up, p1, p2, y1, y2, qp = reading.T
        y1 += level_1 * (1 - fault["level_1_reads_low"]) + fault["level_1_reads_high"]
        y2 += level_2 + fault["level_2_reads_high"]
        error = _LEVEL_1 + fault["controller_offset"] - y1
        move = _PROPORTIONAL_GAIN * (error - last_error) + _INTEGRAL_GAIN * error
        command, last_error = np.clip(command + move, 0.0, 100.0), error
        told_open = np.where(np.abs(y2 - wanted[row]) > _VALVE_BAND, y2 < wanted[row], told_open)
        inflow = command * _PUMP_LITRES_PER_PERCENT * (1 - fault["pump_worn"])

        q0 += _OUTLET * np.sqrt(level_2)
        ub += told_open + fault["valve_position_sensor"]
        up += command * (1 - fault["pump_command_sensor"])
        p1 += _PASCALS_PER_METRE * level_1
        p2 += _PASCALS_PER_METRE * level_2
        qp += inflow * (1 + fault["pump_flow_sensor"])
    return readings
