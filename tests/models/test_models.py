from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn import ensemble

from lobtui.metrics import scores
from lobtui.models import networks
from lobtui.models.trees import Boosting, Forest
from lobtui.pipeline import stored
from lobtui.study import models, toml
from lobtui.study import networks as kinds
from tests.training.toy import toy_task

OWN = {"deeplob": "channels = 4", "lstm": "hidden = 8", "signal": "sql = '1'", "markov": "smoothing = 1"}
CASES = [
    (kind, what)
    for kind, model in models.KINDS.items()
    for what in model.predicts
    if kind not in ("plugin", "past_mean", "ppo") and not issubclass(model, models.Forecaster)
]


@pytest.mark.parametrize(("kind", "predicts"), CASES)
def test_every_model_learns_is_causal_and_survives_saving(kind, predicts, tmp_path):
    label = "returns" if predicts == "returns" else "move"
    text = f"label.kind = '{label}'\ntrain.max_steps = 150\ntrain.validate_every = 50\n"
    text += f"[models.{kind}]\n{OWN.get(kind, '')}"
    easier = {"rows": 6000, "lasting": 30} if kind == "deeplob" else {}  # its convolutions blur the last row
    task, model = (
        toy_task(predicts == "classes", **easier),
        stored.create(SimpleNamespace(recipe=SimpleNamespace(study=toml.parse(text))), kind),
    )
    stored.save(tmp_path / "m", model.fit(task), {})
    state, rows = stored.load(tmp_path / "m")[0], task.validation

    def predict(inputs, rows):
        return model.predict(state, inputs, rows).reshape(len(rows), inputs.outputs)

    outputs = predict(task.inputs, rows)
    if predicts == "classes":
        assert np.allclose(outputs.sum(axis=1), 1, atol=1e-5)
        skill = scores.classification(task.y[rows], outputs)["direction_auc"]
    else:
        skill = scores.regression(task.y[rows], outputs)["direction_auc"]
    assert (skill == 0.5) if kind in ("majority", "repeat") else (skill > 0.7), skill

    def spoiled(values):
        return np.concatenate([values[: rows[200]], -9 * values[rows[200] :]])

    future = replace(
        task.inputs, x=spoiled(task.inputs.x), series={k: spoiled(v) for k, v in task.inputs.series.items()}
    )
    assert np.allclose(predict(future, rows)[:200], outputs[:200], atol=1e-6)
    assert np.allclose(predict(task.inputs, rows[37:90]), outputs[37:90], atol=1e-5)


def test_published_parameter_counts():
    def count(settings, *shape):
        return sum(size for _, size in networks.build(settings, networks.Shape(*shape), [0]).layers())

    assert count(kinds.DeepLob(), 40, 100, 3) == 143_907
    assert count(kinds.Lstm(batch_norm=True), 2, 100, 3) == 4 + 4 * 64 * 67 + 650 + 33


@pytest.mark.parametrize(
    ("model", "estimator", "classify"),
    [
        (Forest(models.Forest(trees=10)), ensemble.RandomForestClassifier, True),
        (Forest(models.Forest(trees=10)), ensemble.RandomForestRegressor, False),
        (Boosting(models.Boosting(trees=10)), ensemble.HistGradientBoostingClassifier, True),
        (Boosting(models.Boosting(trees=10)), ensemble.HistGradientBoostingRegressor, False),
    ],
)
def test_stored_trees_predict_as_scikit_learn_does(model, estimator, classify, monkeypatch):
    fitted, fit, task = [], estimator.fit, toy_task(classify)
    monkeypatch.setattr(estimator, "fit", lambda self, *a, **k: fitted.append(self) or fit(self, *a, **k))
    ours, x = model.predict(model.fit(task), task.inputs, task.validation), task.inputs.x[task.validation]
    theirs = np.column_stack([each.predict_proba(x) if classify else each.predict(x) for each in fitted])
    assert np.allclose(ours, theirs, atol=1e-5)
