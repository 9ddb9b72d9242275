import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import faultwise as fw


def test_steps_equal_the_batch_diagnosis(model, log, samples):
    monitor = fw.Monitor(model)
    assert [monitor.step(s) for s in samples] == model.diagnose(log).drop("time").to_dicts()


def test_monitors_in_threads_share_a_model_and_nothing_else(model, samples):
    def follow(start):
        return list(map(fw.Monitor(model).step, samples[start:]))

    starts = range(0, 160, 20)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(follow, starts)) == list(map(follow, starts))


def test_a_saved_or_pickled_monitor_goes_on_alike(model, samples, tmp_path):
    monitor, restored = fw.Monitor(model), fw.Monitor(model)
    for sample in samples[:150]:
        monitor.step(sample)
    np.savez(tmp_path / "belief.npz", **monitor.state())
    restored.restore(np.load(tmp_path / "belief.npz"))
    copied = pickle.loads(pickle.dumps(monitor))
    for sample in samples[150:]:
        assert monitor.step(sample) == restored.step(sample) == copied.step(sample)


def test_a_foreign_or_damaged_belief_is_refused(model):
    monitor = fw.Monitor(model)
    state = monitor.state()
    with pytest.raises(fw.FaultwiseError, match="another model"):
        monitor.restore(state | {"model": state["model"][::-1]})
    for belief in (state["memory"][1:], np.full_like(state["memory"], 99)):
        with pytest.raises(fw.FaultwiseError, match="damaged"):
            monitor.restore(state | {"memory": belief})
