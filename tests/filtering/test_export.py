import ctypes

import numpy as np
import pytest

import faultwise as fw
from faultwise.filtering import to_c
from tests.filtering import plants
from tests.filtering.compiled_c import built, needs_cc


@needs_cc
@pytest.mark.parametrize("method", ["exact", "factored"])
def test_the_compiled_step_equals_the_monitor(method, tmp_path):
    network = plants.tangle(4, stay=0.5, zeros=0.2)
    source = to_c(network, "plant", method)
    library = built(source, tmp_path)
    library.plant_step.restype = ctypes.c_double
    belief, monitor = np.empty(1000), fw.Monitor(network, method)
    library.plant_reset(belief.ctypes)

    random, impossible = np.random.default_rng(0), 0
    for _ in range(30):
        read = [node for node in network.later if random.random() < 0.5]
        sample = {node.name: str(random.choice(node.states)) for node in read}
        likelihood = np.array(
            [sample.get(n.name, state) == state for n in network.later for state in n.states], float
        )
        posterior, snapshot = np.empty_like(likelihood), monitor.step(sample)
        probability = library.plant_step(belief.ctypes, likelihood.ctypes, posterior.ctypes)
        assert probability == pytest.approx(snapshot.probability)
        assert posterior == pytest.approx(snapshot.probabilities)
        impossible += snapshot.impossible
    assert impossible
    assert "#include" not in source


def test_a_step_that_is_not_exact_must_be_asked_for_by_name():
    with pytest.raises(fw.FaultwiseError, match="--method factored"):
        to_c(plants.chain_plant(12))
    assert "model_step" in to_c(plants.chain_plant(12), method="factored")
