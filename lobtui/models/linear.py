"""Logistic and ridge regression on the last rows of the window."""

from typing import TYPE_CHECKING

import numpy as np
from threadpoolctl import threadpool_limits

from lobtui.models.base import Inputs, Model, State, Task, softmax
from lobtui.study import models

if TYPE_CHECKING:
    from lobtui.models.one_step import Core

_PENALTIES = 10.0 ** np.arange(0, 8)
_ABSENT_LOGIT = -50.0  # of a class that no training row has
_LBFGS = {"maxiter": 200, "maxls": 50, "gtol": 1e-4, "ftol": 64 * np.finfo(float).eps}


def logistic_regression(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, classes: int, penalty: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each class's slopes and intercept, as scikit-learn finds them, which takes longer to load than to fit."""
    from scipy.optimize import minimize

    present = np.unique(y)
    fixed = int(len(present) == 2)  # of two classes, the first keeps a logit of 0
    truth, shares, ridge = present[:, None] == y, (weights / weights.sum()).astype(x.dtype), penalty / weights.sum()

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        parameters = flat.reshape(-1, x.shape[1] + 1)
        slopes, logits = parameters[:, :-1], np.zeros(truth.shape, x.dtype)
        logits[fixed:] = (x @ slopes.T.astype(x.dtype)).T + parameters[:, -1:].astype(x.dtype)
        logits -= logits.max(axis=0)
        raised = np.exp(logits)
        totals = raised.sum(axis=0)
        entropy = np.sum(shares * (np.log(totals) - (logits * truth).sum(axis=0)), dtype=np.float64)
        errors = ((raised / totals - truth) * shares)[fixed:]
        gradient = np.column_stack([errors @ x + ridge * slopes, errors.sum(axis=1)])
        return entropy + ridge / 2 * np.square(slopes).sum(), gradient.ravel()

    start = np.zeros((len(present) - fixed) * (x.shape[1] + 1))
    with threadpool_limits(1):  # numpy and scipy each have a pool, which would spin against the other
        found = minimize(loss, start, method="L-BFGS-B", jac=True, options=_LBFGS).x
    fitted = np.zeros((classes, x.shape[1] + 1))
    fitted[present[fixed:]] = found.reshape(-1, x.shape[1] + 1)
    return fitted[:, :-1], np.where(np.isin(np.arange(classes), present), fitted[:, -1], _ABSENT_LOGIT)


def _core(state: State, magnitudes: bool, lags: int) -> "Core":
    from lobtui.models.one_step import Affine, Core

    return Core(Affine(state["slopes"], state["intercepts"], magnitudes), 1, lags)


class Logistic(Model[models.Logistic]):
    fits_with = ("scipy.optimize",)

    def _widened(self, x: np.ndarray) -> np.ndarray:
        """Whether the price moves at all depends on a feature's size, which a line through its sign cannot show."""
        return np.hstack([x, np.abs(x)]) if self.settings.magnitudes else x

    def fit(self, task: Task) -> State:
        x, y = task.table(task.train, self.settings.lags, self.settings.max_rows)
        weights = task.class_weights()[y] if self.settings.class_weights else np.ones(len(y))
        slopes, intercepts = logistic_regression(
            self._widened(x), y, weights, task.inputs.outputs, self.settings.penalty
        )
        return {"slopes": slopes, "intercepts": intercepts}

    def predict(self, state: State, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        blocks = (self._widened(x) @ state["slopes"].T for x in inputs.lagged(rows, self.settings.lags))
        return np.concatenate([softmax(logits + state["intercepts"]).astype(np.float32) for logits in blocks])

    def core(self, state: State, inputs: Inputs) -> "Core":
        return _core(state, self.settings.magnitudes, self.settings.lags)


class Ridge(Model[models.Ridge]):
    fits_with = ("sklearn.linear_model",)

    def fit(self, task: Task) -> State:
        from sklearn import linear_model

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

    def core(self, state: State, inputs: Inputs) -> "Core":
        return _core(state, False, self.settings.lags)
