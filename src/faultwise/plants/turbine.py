"""A simulated 2 MW wind turbine: ten-minute SCADA rows, its ontology and its bindings."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from importlib.resources import files
from itertools import accumulate
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from faultwise.arrays import Bools, Floats
from faultwise.errors import FaultwiseError, suggestion
from faultwise.files import PathLike, replacing

ROWS_A_DAY = 144
_STEP = timedelta(days=1) / ROWS_A_DAY
_START = datetime(2024, 1, 1)
_RATED_KILOWATTS, _RATED_RPM = 2000.0, 1800.0
_CUT_IN, _RATED_WIND, _CUT_OUT = 3.0, 12.0, 25.0


class _Body(NamedTuple):
    """A mass that settles, over `lag` rows, at the temperature around it plus its own heat."""

    component: str
    around: str
    by_load: float
    by_speed: float
    lag: float


# Each body comes after the one around it.
_BODIES = {
    "hub_temp": _Body("plt:Hub", "outdoor_temp", 1, 4, 9),
    "nacelle_temp": _Body("plt:Nacelle", "outdoor_temp", 7, 8, 6),
    "converter_temp": _Body("plt:Converter", "outdoor_temp", 24, 9, 2),
    "main_bearing_temp": _Body("plt:MainBearing", "nacelle_temp", 3, 9, 12),
    "gearbox_oil_temp": _Body("plt:Gearbox", "nacelle_temp", 12, 22, 7),
    "gearbox_inlet_temp": _Body("plt:Gearbox", "gearbox_oil_temp", -5, -2, 1.5),
    "gearbox_bearing_1_temp": _Body("plt:GearboxBearing", "gearbox_oil_temp", 7, 8, 1.5),
    "gearbox_bearing_2_temp": _Body("plt:GearboxBearing", "gearbox_oil_temp", 4, 11, 2),
    "stator_temp": _Body("plt:Stator", "nacelle_temp", 32, 16, 4),
    "generator_bearing_1_temp": _Body("plt:GeneratorBearing", "nacelle_temp", 8, 13, 5),
    "generator_bearing_2_temp": _Body("plt:GeneratorBearing", "nacelle_temp", 6, 10, 6),
}
BINDINGS = {column: body.component for column, body in _BODIES.items()}
_ASSEMBLIES = {"plt:Generator": ("plt:Stator", "plt:GeneratorBearing")}


@dataclass(frozen=True)
class Fault:
    """A fault of a column's sensor or, with mode "overheating", of a component."""

    target: str
    mode: Literal["offset", "drift", "stuck", "erratic", "overheating"]
    start: int
    rows: int = 2 * ROWS_A_DAY
    size: float = 10.0
    """The offset, the drift at its end, the erratic spread or the extra heat, in column units."""

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.rows)


EXAMPLE_FAULTS = (
    Fault("main_bearing_temp", "offset", 4 * ROWS_A_DAY),
    Fault("plt:Gearbox", "overheating", 10 * ROWS_A_DAY),
    Fault("stator_temp", "stuck", 16 * ROWS_A_DAY),
    Fault("generator_bearing_1_temp", "drift", 21 * ROWS_A_DAY, 4 * ROWS_A_DAY, 15),
    Fault("converter_temp", "erratic", 28 * ROWS_A_DAY, size=6),
    Fault("plt:Generator", "overheating", 34 * ROWS_A_DAY),
    Fault("hub_temp", "offset", 34 * ROWS_A_DAY, size=-8),
)


def simulate(
    days: float = 365, *, faults: Sequence[Fault] = (), seed: int = 0, start: datetime = _START
) -> pl.DataFrame:
    """A log with a `time` column, and with `fault` where faults are scheduled.

    One seed gives the same weather, noise and gaps under any faults. A fault starts at a row of
    the full time line, from which a few outages are then cut. Two at once are joined by "+".
    """
    rows = round(days * ROWS_A_DAY)
    rng = np.random.default_rng(seed)
    time = pl.datetime_range(start, start + (rows - 1) * _STEP, _STEP, eager=True).alias("time")
    wind, outdoor = _weather(time, rng)
    load, speed, pitch = _operation(wind, outdoor, rng)
    _check_targets(faults)
    readings = {
        "wind_speed": np.abs(wind * rng.normal(1, 0.025, rows)),
        "power": _RATED_KILOWATTS * load + rng.normal(0, 2, rows),
        "generator_speed": _RATED_RPM * speed * rng.normal(1, 0.004, rows),
        "pitch_angle": pitch + rng.normal(0, 0.05, rows),
    }
    for column, true in _temperatures(outdoor, load, speed, faults, rng).items():
        readings[column] = true + rng.normal(0, 0.15, rows) + 200 * (rng.random(rows) < 3e-5)
    blank = {column: rng.random(rows) < 5e-4 for column in readings}
    outage = _episodes(rows, 45 * ROWS_A_DAY, 20, rng)
    for fault in faults:
        if fault.mode != "overheating":
            _add_sensor_fault(readings[fault.target][fault.span], fault, rng)
    columns = [
        pl.Series(column, np.where(blank[column], np.nan, values.round(2)), nan_to_null=True)
        for column, values in readings.items()
    ]
    labels = [_labels(rows, faults)] if faults else []
    return pl.DataFrame([time, *columns, *labels]).filter(~outage)


class ExampleFiles(NamedTuple):
    ontology: Path
    bindings: Path
    healthy: Path
    """A year with no faults and no labels."""
    faulty: Path
    """The next 40 days, with `EXAMPLE_FAULTS` and the truth in the column `fault`."""


def write_example(folder: PathLike = ".", seed: int = 0) -> ExampleFiles:
    """Write turbine.ttl, turbine-bindings.csv, turbine-healthy.csv and turbine-faulty.csv."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    tables = {
        "bindings": pl.DataFrame({"column": list(BINDINGS), "component": list(BINDINGS.values())}),
        "healthy": simulate(365, seed=seed),
        "faulty": simulate(
            40, faults=EXAMPLE_FAULTS, seed=seed + 1, start=_START + timedelta(days=365)
        ),
    }
    written = ExampleFiles(
        Path(folder, "turbine.ttl"), *(Path(folder, f"turbine-{name}.csv") for name in tables)
    )
    with replacing(written.ontology) as draft:
        draft.write_bytes(files("faultwise.plants").joinpath("turbine.ttl").read_bytes())
    for path, table in zip(written[1:], tables.values(), strict=True):
        with replacing(path) as draft:
            table.write_csv(draft, datetime_format="%Y-%m-%d %H:%M")
    return written


def _check_targets(faults: Sequence[Fault]) -> None:
    sensors = ["wind_speed", "power", "generator_speed", "pitch_angle", "outdoor_temp", *_BODIES]
    for fault in faults:
        known = [*BINDINGS.values(), *_ASSEMBLIES] if fault.mode == "overheating" else sensors
        if fault.target not in known:
            remedy = suggestion(fault.target, known)
            raise FaultwiseError(f"{fault.target!r} cannot have the fault {fault.mode}; {remedy}")


def _weather(time: pl.Series, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Wind in m/s and outdoor temperature in °C, with seasons, fronts, days and nights."""
    rows = len(time)
    winter = np.cos(2 * np.pi * (time.dt.ordinal_day().to_numpy() - 20) / 365.25)
    hour = time.dt.hour().to_numpy() + time.dt.minute().to_numpy() / 60
    afternoon = np.cos(2 * np.pi * (hour - 15) / 24)
    # The length of a Gaussian vector has the Rayleigh distribution usual for wind.
    breeze = np.hypot(_ar1(rows, 130, rng) + 0.7, _ar1(rows, 130, rng))
    wind = breeze * (4.9 + 0.7 * winter + 0.3 * afternoon) * (1 + 0.07 * _ar1(rows, 3, rng))
    fronts = _lagged(3.5 * _ar1(rows, 500, rng), 6)
    return wind, 11 - 8 * winter + (3.5 - 1.5 * winter) * afternoon + fronts


def _operation(
    wind: Floats, outdoor: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """Power and speed as shares of their rated values, and the blades' pitch in degrees."""
    stopped = _episodes(len(wind), 12 * ROWS_A_DAY, 25, rng)
    running = (wind > _CUT_IN) & (wind < _CUT_OUT) & ~stopped
    density = 288 / (273 + outdoor)
    available = density * (wind**3 - _CUT_IN**3) / (_RATED_WIND**3 - _CUT_IN**3)
    available *= rng.normal(1.15, 0.03, len(wind))
    load = available / (1 + available**6) ** (1 / 6)
    speed = np.clip(wind / 9.5, 0.55, 1)
    pitch = 1.9 * np.maximum(wind - _RATED_WIND + 1, 0)
    return load * running, np.where(running, speed, 0.01), np.where(running, pitch, 88.0)


def _temperatures(
    outdoor: Floats, load: Floats, speed: Floats, faults: Sequence[Fault], rng: np.random.Generator
) -> dict[str, Floats]:
    true = {"outdoor_temp": outdoor}
    for column, body in _BODIES.items():
        settles_at = true[body.around] + body.by_load * load + body.by_speed * speed
        settles_at += 0.5 * _ar1(len(load), 30, rng)
        for fault in faults:
            heated = body.component in _ASSEMBLIES.get(fault.target, (fault.target,))
            # A body that sits in another of the same component gets the heat through that one.
            if fault.mode == "overheating" and heated and BINDINGS.get(body.around) != fault.target:
                settles_at[fault.span] += fault.size
        true[column] = _lagged(settles_at, body.lag)
    return true


def _add_sensor_fault(readings: Floats, fault: Fault, rng: np.random.Generator) -> None:
    match fault.mode:
        case "offset":
            readings += fault.size
        case "drift":
            readings += fault.size * np.arange(1, len(readings) + 1) / fault.rows
        case "stuck":
            readings[:] = readings[:1]
        case "erratic":
            readings += rng.normal(0, fault.size, len(readings))
        case _:
            modes = ["offset", "drift", "stuck", "erratic", "overheating"]
            raise FaultwiseError(f"no fault mode {fault.mode!r}; {suggestion(fault.mode, modes)}")


def _labels(rows: int, faults: Sequence[Fault]) -> pl.Series:
    present: list[list[str]] = [[] for _ in range(rows)]
    for fault in faults:
        for targets in present[fault.span]:
            targets.append(fault.target)
    return pl.Series("fault", ["+".join(targets) or "normal" for targets in present])


def _lagged(values: Floats, lag: float) -> Floats:
    """The response of a first-order system whose time constant is `lag` rows."""
    share = float(-np.expm1(-1 / lag))
    return np.array(list(accumulate(values.tolist(), lambda now, to: now + share * (to - now))))


def _ar1(rows: int, lag: float, rng: np.random.Generator) -> Floats:
    """An AR(1) series of unit variance, whose time constant is `lag` rows."""
    innovations = rng.normal(size=rows)
    innovations[1:] /= np.sqrt(np.tanh(0.5 / lag))
    return _lagged(innovations, lag)


def _episodes(rows: int, every: int, length: int, rng: np.random.Generator) -> Bools:
    """Stretches of `length` rows on average, about one in `every` rows."""
    inside = np.zeros(rows, dtype=bool)
    for start in np.flatnonzero(rng.random(rows) < 1 / every):
        inside[start : start + rng.geometric(1 / length)] = True
    return inside
