"""Every back end against the polynomial written out in full."""

import platform

import numba
import numpy as np
import pytest
from llvmlite import binding

from faultwise.circuit.factors import Factor, TooLargeError, compile_factors, plan
from faultwise.circuit.native import LANES, interpreter, straight_line
from faultwise.circuit.program import evaluate_logs
from faultwise.filtering.engines.inference import run


@numba.njit
def run_in_kernel(address, code, values):
    run(address, code, values)


def random_factors(seed):
    """Factors with zeros, ones and repeated numbers, some of them inputs."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 5, 7).tolist()
    factors = []
    for position in range(rng.integers(1, 12)):
        variables = tuple(rng.choice(7, rng.integers(0, 4), replace=False).tolist())
        table = rng.choice([0, 1, 0.3, 0.3, 0.7, rng.random()], [sizes[v] for v in variables])
        factors.append(Factor(variables, None if position % 3 == 0 else table))
    return sizes, factors


def total(tables, factors):
    operands = [x for t, f in zip(tables, factors, strict=True) for x in (t, list(f.variables))]
    return np.einsum(*operands, [])


def case(seed):
    """A program, its inputs, and its outputs. The polynomial is linear in each input table."""
    sizes, factors = random_factors(seed)
    rng = np.random.default_rng(seed)
    given = [at for at, factor in enumerate(factors) if factor.table is None]
    tables = [
        rng.random([sizes[v] for v in f.variables]) if f.table is None else f.table for f in factors
    ]
    inputs = np.concatenate([np.ravel(tables[at]) for at in given])
    slopes = [
        total([*tables[:at], unit.reshape(np.shape(tables[at])), *tables[at + 1 :]], factors)
        for at in given
        for unit in np.eye(np.size(tables[at]))
    ]
    program = compile_factors(sizes, factors, marginals=given)
    return program, inputs, np.array([total(tables, factors), *(inputs * slopes)])


@pytest.mark.parametrize("lanes", [1, LANES])
@pytest.mark.parametrize(("back_end", "seeds"), [(interpreter, 60), (straight_line, 10)])
def test_native_programs_give_the_value_and_the_marginals(back_end, seeds, lanes):
    for seed in range(seeds):
        program, inputs, expected = case(seed)
        native = back_end(program, lanes)
        values = native.workspace()
        last_lane = values[lanes - 1 :: lanes]
        last_lane[: len(inputs)] = inputs
        run_in_kernel(native.address, native.code, values)
        np.testing.assert_allclose(last_lane[program.outputs], expected, rtol=1e-12)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 processor")
def test_a_processor_without_wide_vectors_gives_the_same_value(monkeypatch):
    program = compile_factors(*random_factors(1))
    usual = interpreter(program, LANES)
    monkeypatch.setattr(binding, "get_host_cpu_name", lambda: "x86-64")
    monkeypatch.setattr(binding, "get_host_cpu_features", binding.FeatureMap)
    totals = []
    for native in (usual, straight_line(program, LANES)):
        run_in_kernel(native.address, native.code, values := native.workspace())
        totals.append(values[program.outputs[0] * LANES])
    assert totals[1] == pytest.approx(totals[0])
    assert totals[0] > 0


def test_logarithms_give_the_same_outputs():
    for seed in range(30):
        program, inputs, expected = case(seed)
        logs = evaluate_logs(program, np.log(inputs))
        np.testing.assert_allclose(np.exp(logs[program.outputs]), expected, rtol=1e-12)


def test_zeros_ones_and_equal_rows_cost_nothing():
    def terms(table):
        factors = [Factor((0,)), Factor((1,)), Factor((0, 1), table)]
        return compile_factors([20, 20], factors).terms

    rng = np.random.default_rng(0)
    assert terms(rng.random((20, 20))) == 420
    assert terms(np.eye(20)) == 20
    assert terms(np.full((20, 20), 0.05)) == 40


def test_a_chain_grows_in_proportion_to_its_length():
    chain = [Factor((v, v + 1)) for v in range(2000)]
    assert plan([2] * 2001, chain).size <= 4 * 2000


def test_sums_share_places_once_they_are_no_longer_read():
    program = compile_factors([4] * 200, [Factor((v, v + 1)) for v in range(199)])
    places = program.shared_places()[program.first_sum :]
    assert len(set(places)) < len(places) / 10


def test_one_huge_input_is_refused_before_it_is_allocated():
    with pytest.raises(TooLargeError, match="1,099,511,627,776"):
        compile_factors([2] * 40, [Factor(tuple(range(40)))])
