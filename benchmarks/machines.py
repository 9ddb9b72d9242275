"""Four small machines, whose load and surroundings wander, and whose temperatures lag.

Each takes `sizes`, rows x faults, where 1 is a fault's usual size, and gives its signals.
"""

import numpy as np

from faultwise.plants.pump import lagging, read, simulate, wandering


def stepping(rng, rows, span, low, high):
    steps = np.cumsum(rng.random(rows) < 1 / span)
    return rng.uniform(low, high, steps[-1] + 1)[steps]


def pump(rng, sizes):
    return simulate(rng, sizes)


def exchanger(rng, sizes):
    rows, (fouling, sticking, bypass, outlet_bias, meter_gain, strainer) = len(sizes), sizes.T
    hot = lagging(stepping(rng, rows, 150, 1, 2.4), 3) * (1 + 0.03 * wandering(rng, rows, 40))
    hot_in, cold_in = 90 + 5 * wandering(rng, rows, 400), 15 + 5 * wandering(rng, rows, 2000)
    valve = np.clip(0.55 + 0.15 * wandering(rng, rows, 150), 0.15, 1)
    cold, through = 3 * valve**1.3 * (1 - 0.15 * sticking), hot * (1 - 0.1 * bypass)
    wall = 0.3 / hot**0.8 + 0.3 / cold**0.8 + 0.06 * fouling
    heat = (hot_in - cold_in) / (wall + 0.5 / through + 0.5 / cold)
    return read(
        rng,
        hot_flow=(hot, 0.015),
        hot_in=(hot_in, 0.2),
        cold_in=(cold_in, 0.2),
        valve=(valve, 0.002),
        cold_flow=(cold * (1 + 0.1 * meter_gain), 0.02),
        hot_out=(lagging(hot_in - heat / hot, 6) + 2.5 * outlet_bias, 0.2),
        cold_out=(lagging(cold_in + heat / cold, 10), 0.2),
        hot_drop=(8 * through**2 * (1 + 0.05 * fouling), 0.25),
        cold_drop=(5 * cold**2 * (1 + 0.2 * strainer), 0.2),
    )


def engine(rng, sizes):
    rows, (leak, boost_gain, manifold_gain, meter_gain, turbo, cooler) = len(sizes), sizes.T
    speed = lagging(stepping(rng, rows, 40, 0.8, 3.5), 6)
    throttle = lagging(stepping(rng, rows, 25, 0.08, 0.9), 2)
    barometer, air = 100 + 1.5 * wandering(rng, rows, 5000), 293 + 5 * wandering(rng, rows, 5000)
    boost = lagging(barometer * (1 + 0.15 * throttle * speed * (1 - 0.25 * turbo)), 5)
    metered = 2 * throttle**2 + 0.02
    opening = metered + 0.03 * leak
    manifold = lagging(boost * opening / (opening + 0.15 * speed), 2)
    charge = lagging(air + 0.25 * (boost - barometer) * (1 + 0.5 * cooler), 25)
    intake = 30 * manifold * speed / charge
    return read(
        rng,
        speed=(speed, 0.005),
        throttle=(throttle, 0.002),
        barometer=(barometer, 0.05),
        air=(air, 0.1),
        boost=(boost * (1 + 0.04 * boost_gain), 0.4),
        manifold=(manifold * (1 + 0.06 * manifold_gain), 0.4),
        charge=(charge, 0.15),
        air_flow=(intake * metered / opening * (1 - 0.08 * meter_gain), 0.1 + 0.01 * intake),
        fuel=(intake / 14.7, 0.015),
    )


def motor(rng, sizes):
    rows, (unbalance, misalignment, spalling, looseness, dry, fan) = len(sizes), sizes.T
    speed = stepping(rng, rows, 300, 0.5, 1.6)
    load = np.clip(0.6 + 0.2 * wandering(rng, rows, 200), 0.1, 1.1)
    first = speed**2 * (1 + 0.8 * unbalance + 0.2 * misalignment + 0.3 * looseness)
    second = 0.3 * speed * (1 + misalignment + 0.5 * looseness)
    third = 0.1 * speed * (1 + looseness)
    hiss = 0.1 * speed * (0.5 + load) * (1 + 0.8 * spalling + 0.4 * dry)
    return read(
        rng,
        speed=(speed, 0.001),
        load=(load, 0.01),
        first_order=(first, 0.12 * first),
        second_order=(second, 0.15 * second),
        third_order=(third, 0.25 * third),
        hiss=(hiss, 0.2 * hiss),
        kurtosis=(3.3 + spalling, 0.15 + 0.5 * spalling),
        current=(np.sqrt(1 + 9 * load**2) * (1 + 0.02 * misalignment), 0.03),
        bearing=(lagging(30 + 25 * load**2 * (1 + 0.3 * fan) + 9 * speed + 5 * dry, 40), 0.3),
    )


MACHINES = pump, exchanger, engine, motor
FAULTS = 6
