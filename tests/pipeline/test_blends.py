import numpy as np
import polars as pl
import pytest

from lobtui.errors import InputError
from lobtui.models import blend
from tests.helpers import study

BLENDED = {
    "features.groups": "imbalance,last_move",
    "only": "logistic,trees,blend",
    "models.trees.kind": "boosting",
    "models.trees.trees": 20,
    "models.logistic.max_rows": 100,
    "models.blend.kind": "blend",
    "backtest.enabled": False,
}


def test_weights_recover_a_known_mixture():
    random = np.random.default_rng(0)
    forecasts = random.standard_normal((3, 5000, 2))
    assert np.allclose(blend.fit(forecasts, 0.7 * forecasts[0] + 0.3 * forecasts[2], False), [0.7, 0, 0.3], atol=1e-3)
    chances = random.dirichlet([0.3] * 3, (3, 20_000))
    drawn = ((0.25 * chances[0] + 0.75 * chances[1]).cumsum(1) < random.random((20_000, 1))).sum(1)
    assert np.allclose(blend.fit(chances, drawn, False), [0.25, 0.75, 0], atol=0.02)


def test_a_blend_of_noise_shows_no_skill_on_the_rows_that_weighed_it():
    random, fitted, held_out = np.random.default_rng(0), [], []
    for _ in range(20):
        noise, truth = 0.2 * random.standard_normal((20, 100, 1)), random.standard_normal((100, 1))
        fitted.append(np.mean(truth * blend.mixed(blend.fit(noise, truth, False), noise)))
        held_out.append(np.mean(truth * blend.cross_validated(noise, truth, np.arange(100) // 20, False)))
    assert np.mean(fitted) > 0.02 and abs(np.mean(held_out)) < 0.01


def scores(table, name, split=None):
    rows = table.filter(model=name) if split is None else table.filter(model=name, split=split)
    return rows.sort("seq")["score"].to_numpy()


def test_a_blend_is_saved_confirmed_and_predicted_like_any_model(lab, day):
    run = lab.confirm(lab.run("imbalance", BLENDED, data=day, dev=True))
    weights, table = run.summary["models"]["blend"]["weights"], run.predictions()
    assert weights.keys() == {"logistic", "trees"} and sum(weights.values()) == pytest.approx(1)

    def weighed(split):
        return sum(weight * scores(table, name, split) for name, weight in weights.items())

    assert np.allclose(scores(table, "blend", "test"), weighed("test"), atol=1e-6)
    assert not np.allclose(scores(table, "blend", "validation"), weighed("validation"), atol=1e-4)
    again = lab.predict(run, day, ["blend"]).join(table.filter(split="test"), "seq", how="semi")
    assert again["model"].unique().to_list() == ["blend"]
    assert np.allclose(scores(again, "blend"), scores(table, "blend", "test"), atol=1e-6)


def test_a_blend_is_another_look_when_one_of_its_models_changes(lab, day):
    changes = [{}, {"models.trees.depth": 2}]
    runs = [lab.run("imbalance", BLENDED | change, data=day) for change in changes]
    assert [run.verdict["looks"] for run in runs] == [1, 3]  # the first run's trees, and its blend


def test_a_blend_of_returns_is_fitted_in_every_fold_and_swept(lab, day):
    settings = BLENDED | {"label.kind": "returns", "label.horizons": 2, "models.ridge.kind": "ridge"}
    settings |= {"only": "blend", "models.blend.models": "ridge,trees", "split.kind": "rolling", "split.folds": 2}
    run = lab.sweep("imbalance", settings | {'sweep."label.horizon_ms"': [1000, 2000]}, data=day)
    assert run.predictions().filter(pl.col("model") == "blend")["fold"].unique().sort().to_list() == [1, 2]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("only=logistic,blend", "two models or more"),
        ("models.blend.models=lstm,ltsm", "no model 'ltsm'"),
        ("models.blend.models=lstm,blend", "cannot be blended"),
    ],
)
def test_a_blend_that_cannot_be_made_is_refused(setting, message):
    with pytest.raises(InputError, match=message):
        study("models.blend.kind=blend", setting)
