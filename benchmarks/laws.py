"""What an engineer knows of the simulated machines: their inputs, and their laws.

The laws have the form of the physics, with unknown constants. Faults are numbered as in `machines`.
"""

from benchmarks.measure import DATA
from benchmarks.plants import FAULT_NAMES


def rule(holds, high=(), low=()):
    high, low = ([str(FAULT_NAMES[1 + fault]) for fault in faults] for faults in (high, low))
    return {"holds": holds, "high": high, "low": low}


INPUTS = {
    "pump": ("speed", "valve", "air"),
    "exchanger": ("hot_flow", "hot_in", "cold_in", "valve"),
    "engine": ("speed", "throttle", "barometer", "air"),
    "motor": ("speed", "load"),
}
LAWS = {
    "pump": [
        rule("head ~ a*speed**2 - b*flow**2", high=[4], low=[0]),
        rule("head ~ a*flow**2/valve**2", high=[1], low=[4]),
        rule("delivery ~ flow", low=[2, 4]),
        rule("power ~ speed**2*(a*speed + b*delivery)", high=[2, 3]),
        rule("water ~ air + a*power/(flow + b)", high=[4, 5]),
        rule("casing ~ air + a*speed**2", high=[3]),
    ],
    "exchanger": [
        rule("cold_flow ~ a*valve**b", high=[4], low=[1]),
        rule("cold_drop ~ a*cold_flow**2", high=[5], low=[4]),
        rule("hot_drop ~ a*hot_flow**2", high=[0], low=[2]),
        rule(
            "hot_out ~ hot_in - (hot_in - cold_in)"
            "/(a*hot_flow**0.2 + b*hot_flow/cold_flow**0.8 + c + d*hot_flow/cold_flow)",
            high=[0, 2, 3, 4],
        ),
        rule(
            "cold_out ~ cold_in + (hot_in - cold_in)"
            "/(a*cold_flow/hot_flow**0.8 + b*cold_flow**0.2 + c*cold_flow/hot_flow + d)",
            high=[4],
            low=[0, 2],
        ),
    ],
    "engine": [
        rule("boost ~ barometer*(1 + a*throttle*speed)", high=[1], low=[4]),
        rule(
            "manifold ~ boost*(throttle**2 + a)/(throttle**2 + a + b*speed)", high=[0, 2], low=[1]
        ),
        rule("charge ~ air + a*(boost - barometer)", high=[5], low=[1]),
        rule("fuel ~ a*manifold*speed/charge", low=[2]),
        rule("air_flow ~ a*fuel", low=[0, 3]),
    ],
    "motor": [
        rule("first_order/speed**2 ~ a", high=[0, 1, 3]),
        rule("second_order/speed ~ a", high=[1, 3]),
        rule("third_order/speed ~ a", high=[3]),
        rule("hiss/(speed*(0.5 + load)) ~ a", high=[2, 4]),
        rule("kurtosis ~ a", high=[2]),
        rule("current ~ sqrt(a + b*load**2)", high=[1]),
        rule("bearing ~ a + b*load**2 + c*speed", high=[4, 5]),
    ],
}

AIR_HANDLER = {
    "use": "air-handler",
    "columns": {
        "supply_air": "Supply Air Temperature",
        "supply_setpoint": "Supply Air Temperature Set Point",
        "mixed_air": "Mixed Air Temperature",
        "return_air": "Return Air Temperature",
        "outdoor_air": "Outdoor Air Temperature",
        "outdoor_damper": "Outdoor Air Damper Control Signal",
        "cooling_valve": "Cooling Coil Valve Control Signal",
        "heating_valve": "Heating Coil Valve Control Signal",
    },
    "faults": {
        "damper stuck": "damper_stuck",
        "heating valve leaks": "heating_leak",
        "cooling valve stuck": "cooling_stuck",
    },
}

# For the field plants, from their descriptions. `signals` lists the inputs.
FIELD = {
    "flow-rig": {
        "signals": ("air_in_flow", "water_in_flow", "water_in_temp"),
        "rules": [{"holds": "riser_dp ~ a*(riser_bottom_p - riser_top_p) + b"}],
    },
    "air-handler": {"signals": ("Outdoor Air Temperature",), "rules": AIR_HANDLER},
    "lathe": {"arcs": DATA / "field/lathe/expert-edges.csv"},
    "reactor": {
        "signals": ("Ci_input", "Ti_input", "Tci_input"),
        "rules": [{"holds": f"{name} ~ {name}_input"} for name in ("Ci", "Ti", "Tci")],
    },
}
