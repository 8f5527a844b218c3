import pytest

from tests.helpers import assert_round_trips_add_up

RUNGS = ("stale_mid", "mid", "latency", "spread")
KNOWN = {
    "AMZN_2012-06-21_5": {
        "labels": [2824, 5468, 3125],
        "rows": [4811, 848, 5659],
        "oracle": ([0.060869, 0.123283, 0.090001, -0.118678], 910),
        "last_move": ([0.123283, 0.038025, 0.040090, -0.156311], 912),
    },
    "GOOG_2012-06-21_10": {
        "labels": [2751, 6258, 2667],
        "rows": [4921, 868, 5788],
        "oracle": ([0.037501, 0.082788, 0.053908, -0.114212], 904),
        "last_move": ([0.082788, 0.015116, 0.018850, -0.138938], 904),
    },
}


@pytest.mark.parametrize("name", KNOWN)
def test_the_published_recipe_gives_the_known_answers(lab, real_data, name):
    data, known = real_data / "lobster" / f"LOBSTER_SampleFile_{name}.zip", KNOWN[name]
    # The known answers depend on no model, so one day is enough to train the published one to the end on.
    trained = name.startswith("AMZN")
    found = lab.run("imbalance-lstm", {"only": "risky" if trained else "logistic"}, data=data).summary
    assert [list(found[key].values()) for key in ("labels", "rows")] == [known["labels"], known["rows"]]
    for strategy in ("oracle", "last_move"):
        ladder, (returns, trades) = found["backtests"][strategy], known[strategy]
        assert [ladder[rung]["total_return"] for rung in RUNGS] == pytest.approx(returns, abs=1e-6)
        assert ladder["mid"]["trades"] == trades
    assert found["backtests"]["oracle"]["mid"]["max_drawdown"] == 0
    assert not trained or found["models"]["risky"]["test"]["auc"] >= 0.62
    assert found["verdict"]["grade"] == "not-tradable"
    assert lab.run(data=data).summary["models"]["lstm"]["test"]["direction_auc"] >= 0.84
    assert_round_trips_add_up(lab.result())
