from dataclasses import replace

import numpy as np
import pytest
from sklearn import ensemble, linear_model

from lobtui import resources
from lobtui.errors import Stopped
from lobtui.metrics import scores
from lobtui.models import growing, linear, networks
from lobtui.models.base import softmax
from lobtui.models.trees import Boosting, Forest
from lobtui.pipeline import artifacts
from lobtui.study import models, toml
from lobtui.study import networks as kinds
from lobtui.training import factory
from lobtui.training.progress import Callbacks
from tests.training.toy import toy_task

OWN = {"deeplob": "channels = 4", "lstm": "hidden = 8", "signal": "sql = '1'", "markov": "smoothing = 1"}
OWN |= dict.fromkeys(("mlplob", "tlob"), "hidden = 16\nlayers = 1") | {"binctabl": "hidden = 8"}
CASES = [
    (kind, what)
    for kind, model in models.KINDS.items()
    for what in model.predicts
    if kind not in ("plugin", "past_mean", "ppo", "blend") and not issubclass(model, models.Forecaster)
    if (kind, what) != ("deeplob", "returns")  # it is slow to learn, and differs from its classes only in a shared loss
]


@pytest.mark.parametrize(("kind", "predicts"), CASES)
def test_every_model_learns_is_causal_and_survives_saving(kind, predicts, tmp_path):
    label = "returns" if predicts == "returns" else "move"
    text = f"label.kind = '{label}'\ntrain.max_steps = 150\ntrain.validate_every = 50\n"
    text += f"[models.{kind}]\n{OWN.get(kind, '')}"
    easier = {"rows": 6000, "lasting": 30} if kind == "deeplob" else {}  # its convolutions blur the last row
    task, model = (
        toy_task(predicts == "classes", **easier),
        factory.create(toml.parse(text), kind, None),
    )
    artifacts.save(tmp_path / "m", model.fit(task), {})
    state, rows = artifacts.load(tmp_path / "m")[0], task.validation

    def predict(inputs, rows):
        return model.predict(state, inputs, rows).reshape(len(rows), inputs.outputs)

    outputs = predict(task.inputs, rows)
    if predicts == "classes":
        assert np.allclose(outputs.sum(axis=1), 1, atol=1e-5)
        skill = scores.classification(task.y[rows], outputs).direction_auc
    else:
        skill = scores.regression(task.y[rows], outputs).direction_auc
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
    assert count(kinds.BinCtabl(), 40, 10, 3) == 11_446
    assert round(count(kinds.MlpLob(hidden=144, layers=3), 144, 384, 3), -5) == 6_300_000
    assert round(count(kinds.Tlob(hidden=144, layers=4), 144, 128, 3), -5) == 2_700_000
    assert count(kinds.Lstm(batch_norm=True), 2, 100, 3) == 4 + 4 * 64 * 67 + 650 + 33


@pytest.mark.parametrize(
    ("estimator", "classify"), [(ensemble.RandomForestClassifier, True), (ensemble.RandomForestRegressor, False)]
)
def test_a_forest_grown_in_rounds_predicts_as_scikit_learns_does(estimator, classify, monkeypatch):
    monkeypatch.setattr(resources, "cores", lambda: 1)
    task, model = toy_task(classify), Forest(models.Forest(trees=20, depth=4))
    ours, x = model.predict(model.fit(task), task.inputs, task.validation), task.inputs.x[task.validation]
    theirs = estimator(20, max_depth=4, max_features="sqrt", min_samples_leaf=growing.LEAF_ROWS, random_state=task.seed)
    theirs.set_params(**{"class_weight": "balanced"} if classify else {})
    theirs.fit(task.inputs.x[task.train], task.y[task.train])
    assert np.allclose(ours, theirs.predict_proba(x) if classify else theirs.predict(x), atol=1e-5)


@pytest.mark.parametrize("kind", ["forest", "boosting"])
def test_a_stop_is_noticed_while_trees_grow(kind):
    asked = iter([False, True])
    study, callbacks = toml.parse(f"[models.{kind}]\ntrees = 5000"), Callbacks(should_stop=lambda: next(asked))
    with pytest.raises(Stopped):
        factory.create(study, kind, None, callbacks).fit(toy_task())


@pytest.mark.parametrize("present", [[0, 1, 2], [0, 2], [1, 2]])
def test_logistic_regression_finds_what_scikit_learns_does(present):
    random = np.random.default_rng(0)
    x, weights = random.standard_normal((500, 4), np.float32), random.uniform(0.2, 3, 500)
    y = np.array(present)[(x[:, : len(present)] + random.gumbel(size=(500, len(present)))).argmax(axis=1)]
    slopes, intercepts = linear.logistic_regression(x, y, weights, 3, penalty=20)
    theirs = linear_model.LogisticRegression(C=1 / 20).fit(x, y, weights).predict_proba(x)
    assert np.allclose(softmax(x @ slopes.T + intercepts)[:, present], theirs, atol=1e-4)


# Deep trees on classes meet splits of equal gain, between which rounding decides.
@pytest.mark.parametrize(("classes", "depth"), [(0, 3), (0, 12), (2, 3), (3, 3)])
def test_boosting_predicts_and_stops_as_scikit_learns_does(classes, depth):
    task = toy_task(classes > 0, rows=4000)
    x = task.inputs.x.round(1)  # so few values that each has a bin, on both sides
    y = np.minimum(task.y, classes - 1) if classes else task.y
    task = replace(task, y=y, inputs=replace(task.inputs, x=x, outputs=classes or 2))
    train, held, model = task.train, task.validation, Boosting(models.Boosting(depth=depth, rate=0.2))
    options = {"max_depth": depth, "learning_rate": 0.2, "early_stopping": True}
    if classes:
        weights = task.class_weights()[y]
        fitted = ensemble.HistGradientBoostingClassifier(**options)
        fitted.fit(x[train], y[train], weights[train], X_val=x[held], y_val=y[held], sample_weight_val=weights[held])
        fits, theirs = [fitted], fitted.predict_proba(x[train])
    else:
        kind = ensemble.HistGradientBoostingRegressor
        fits = [kind(**options).fit(x[train], each[train], X_val=x[held], y_val=each[held]) for each in y.T]
        theirs = np.column_stack([fitted.predict(x[train]) for fitted in fits])
    state = model.fit(task)
    assert len(state["roots"]) - 1 == sum(fitted.n_iter_ * fitted.n_trees_per_iteration_ for fitted in fits)
    assert fits[0].n_iter_ < 100 and np.allclose(model.predict(state, task.inputs, train), theirs, atol=1e-4)


def test_boosting_gives_the_same_trees_on_any_number_of_threads(monkeypatch):
    monkeypatch.setattr(growing, "_JOB_VALUES", 1)
    states = []
    for threads in (1, 3):
        monkeypatch.setattr(resources, "cores", lambda threads=threads: threads)
        states.append(Boosting(models.Boosting(trees=5)).fit(toy_task()))
    np.testing.assert_equal(*states)


@pytest.mark.parametrize("seen", [[1], [0, 2]])
def test_boosting_never_predicts_a_class_that_training_lacked(seen):
    task, model = toy_task(), Boosting(models.Boosting(trees=5))
    task = replace(task, train=task.train[np.isin(task.y[task.train], seen)])
    assert np.allclose(model.predict(model.fit(task), task.inputs, task.validation)[:, seen].sum(axis=1), 1)
