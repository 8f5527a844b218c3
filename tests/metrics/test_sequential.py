import numpy as np
import pytest

from benchmarks import sequential
from lobtui.metrics.sequential import MIN_VALUES, ConfidenceSequence


@pytest.mark.parametrize("name", sequential.WORLDS)
def test_looking_after_every_block_raises_few_false_alarms(name):
    assert len(sequential.alarms(sequential.WORLDS[name], level=0.025, trials=80, blocks=100)) <= 2


def test_an_ordinary_test_raises_many_and_a_planted_edge_is_found():
    assert sequential.naive_alarms(80, 100) > 0.05
    assert len(sequential.alarms(sequential.WORLDS["fat tails (t, 3)"], 0.005, trials=20, blocks=200, edge=0.5)) >= 19


def test_the_bounds_are_where_the_papers_martingale_reaches_its_level(monkeypatch):
    monkeypatch.setattr("lobtui.metrics.sequential._UNSEEN_DEVIATIONS", 0)
    values, sequence = np.tile([3.0, -1.0, 2.0, -2.0], 15), ConfidenceSequence()
    for count, value in enumerate(values):
        assert (sequence.bounds(0.025) is None) == (count < MIN_VALUES)
        sequence.add(value)
    for bound in sequence.bounds(0.025):
        centred, n = values - bound / len(values), len(values)
        spread = (n + 25) * (centred @ centred)
        assert np.sqrt(25 / (n + 25)) * (spread / (spread - centred.sum() ** 2)) ** (n / 2) == pytest.approx(20)
