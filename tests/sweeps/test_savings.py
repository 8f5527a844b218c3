import pytest

from lobtui.errors import InputError
from tests.pipeline.test_execution import QUICK


def test_a_sweep_ranks_by_the_saving(lab, day, threads):
    swept = QUICK | {'sweep."backtest.cross_above"': [-10, 1], "backtest.wait_below": -10}
    found = lab.sweep("imbalance", swept, data=day, dev=True).summary
    scores = [trial["score"] for trial in found["sweep"]["trials"]]
    assert found["sweep"]["rank"] == "saving" and scores[0] > scores[1]
    assert scores[0] == pytest.approx(found["execution"]["logistic"]["saving_bps"]["value"])
    with pytest.raises(InputError, match="Sweep them apart"):
        lab.sweep("execution", {'sweep."backtest.strategy"': ["schedule", "threshold"]}, data=day)
