"""Logistic and ridge regression on the last rows of the window."""

import warnings

import numpy as np
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from lobtui.models.base import Inputs, Model, State, Task, softmax
from lobtui.models.one_step import Affine, Core
from lobtui.study import models

_PENALTIES = 10.0 ** np.arange(0, 8)


class Logistic(Model[models.Logistic]):
    def _widened(self, x: np.ndarray) -> np.ndarray:
        """Whether the price moves at all depends on a feature's size, which a line through its sign cannot show."""
        return np.hstack([x, np.abs(x)]) if self.settings.magnitudes else x

    def fit(self, task: Task) -> State:
        x, y = task.table(task.train, self.settings.lags, self.settings.max_rows)
        weights = task.class_weights()[y] if self.settings.class_weights else None
        # On one thread, since its OpenMP and BLAS pools would spin against each other.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), threadpool_limits(1):
            fitted = linear_model.LogisticRegression(C=1 / self.settings.penalty, max_iter=200)
            fitted.fit(self._widened(x), y, sample_weight=weights)
        slopes, intercepts = np.zeros((task.inputs.outputs, fitted.n_features_in_)), np.full(task.inputs.outputs, -50.0)
        intercepts[fitted.classes_] = 0
        classes = fitted.classes_[-len(fitted.coef_) :]  # with two classes, only the second has coefficients
        slopes[classes], intercepts[classes] = fitted.coef_, fitted.intercept_
        return {"slopes": slopes, "intercepts": intercepts}

    def predict(self, state: State, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        blocks = (self._widened(x) @ state["slopes"].T for x in inputs.lagged(rows, self.settings.lags))
        return np.concatenate([softmax(logits + state["intercepts"]).astype(np.float32) for logits in blocks])

    def core(self, state: State, inputs: Inputs) -> Core:
        return Core(Affine(state["slopes"], state["intercepts"], self.settings.magnitudes), 1, self.settings.lags)


class Ridge(Model[models.Ridge]):
    def fit(self, task: Task) -> State:
        x, y = task.table(task.train, self.settings.lags, self.settings.max_rows)
        held_x, held_y = task.table(task.validation, self.settings.lags, self.settings.max_rows)
        penalties = np.array([self.settings.penalty]) if self.settings.penalty else _PENALTIES
        # One fit gives every penalty, since scikit-learn takes a penalty for each target.
        fitted = linear_model.Ridge(np.repeat(penalties, y.shape[1]), solver="cholesky", copy_X=False)
        fitted.fit(x, np.tile(y, len(penalties)))
        slopes = fitted.coef_.reshape(len(penalties), y.shape[1], -1)
        intercepts = fitted.intercept_.reshape(len(penalties), -1)
        best = np.argmin([np.mean((held_x @ w.T + b - held_y) ** 2) for w, b in zip(slopes, intercepts, strict=True)])
        return {"slopes": slopes[best], "intercepts": intercepts[best]}

    def predict(self, state: State, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        blocks = (x @ state["slopes"].T + state["intercepts"] for x in inputs.lagged(rows, self.settings.lags))
        return np.concatenate(list(blocks)).astype(np.float32)

    def core(self, state: State, inputs: Inputs) -> Core:
        return Core(Affine(state["slopes"], state["intercepts"], magnitudes=False), 1, self.settings.lags)
