"""scikit-learn's random forest, and histogram gradient boosting. Both are stored as arrays of nodes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numba import njit

from lobtui import resources
from lobtui.errors import InputError, Stopped
from lobtui.models.base import Inputs, Model, State, Task, softmax
from lobtui.models.growing import LEAF_ROWS, Grower, Tree
from lobtui.study import models

_PATIENCE, _TOLERANCE = 10, 1e-7  # boosting stops after so many rounds in which the validation loss fell by less
_LEAST_SHARE = 1e-20  # the probability of a class that training never saw
_TREES_A_CORE = 16  # between two chances to stop a forest


class Forest(Model[models.Forest]):
    fits_with = ("sklearn.ensemble",)

    def fit(self, task: Task) -> State:
        from sklearn import ensemble

        settings, classify = self.settings, task.inputs.classify
        x, y = task.table(task.train, settings.lags, settings.max_rows)
        kind = ensemble.RandomForestClassifier if classify else ensemble.RandomForestRegressor
        forest = kind(
            max_depth=settings.depth,
            max_features="sqrt",
            min_samples_leaf=LEAF_ROWS,
            n_jobs=resources.cores(),
            random_state=task.seed,
            warm_start=True,  # grown in rounds, it has the same trees as if grown at once
        )
        if classify and settings.class_weights:
            seen, counts = np.unique(y, return_counts=True)
            forest.set_params(class_weight=dict(zip(seen, len(y) / (len(seen) * counts), strict=True)))
        step = _TREES_A_CORE * resources.cores()
        for grown in range(0, settings.trees, step):
            if self.should_stop():
                raise Stopped("Stopped.")
            forest.set_params(n_estimators=min(grown + step, settings.trees)).fit(x, y if classify else y.squeeze())
        trees: list[Tree] = []
        for tree in (estimator.tree_ for estimator in forest.estimators_):
            value = np.zeros((tree.node_count, task.inputs.outputs))
            value[:, forest.classes_ if classify else slice(None)] = tree.value.reshape(tree.node_count, -1)
            trees.append(
                (tree.feature, tree.threshold, tree.children_left, tree.children_right, value / settings.trees)
            )
        return _table(trees) | {"base": np.zeros(task.inputs.outputs)}

    def predict(self, state: State, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        return _summed(state, inputs, rows, self.settings.lags)


class _Loss(ABC):
    """The loss on some rows, with the scores that the trees so far give them: outputs × rows."""

    def __init__(self, y: np.ndarray, base: np.ndarray) -> None:
        self.scores = base[:, None].repeat(len(y), axis=1)
        self._y = np.ascontiguousarray(y.T)

    @abstractmethod
    def mean(self, columns: np.ndarray) -> float:
        """The mean loss, as far as it depends on these outputs."""

    @abstractmethod
    def derivatives(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradients and hessians of these outputs' scores."""


class _SquaredError(_Loss):
    def mean(self, columns: np.ndarray) -> float:
        return float(np.mean((self.scores[columns] - self._y[columns]) ** 2) / 2)

    def derivatives(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        errors = self.scores[columns] - self._y[columns]
        return errors, np.ones_like(errors)


class _LogLoss(_Loss):
    def __init__(self, y: np.ndarray, base: np.ndarray, weights: np.ndarray) -> None:
        super().__init__(y, base)
        self._weights = weights

    def mean(self, columns: np.ndarray) -> float:
        chosen = softmax(self.scores.T)[np.arange(len(self._y)), self._y]
        return float(np.average(-np.log(np.maximum(chosen, _LEAST_SHARE)), weights=self._weights))

    def derivatives(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        p = softmax(self.scores.T).T[columns]
        return self._weights * (p - (self._y == columns[:, None])), self._weights * p * (1 - p)


class Boosting(Model[models.Boosting]):
    def fit(self, task: Task) -> State:
        settings, outputs, threads = self.settings, task.inputs.outputs, resources.cores()
        x, y = task.table(task.train, settings.lags, settings.max_rows)
        held_x, held_y = task.table(task.validation, settings.lags, settings.max_rows)
        if task.inputs.classify:
            weights = task.class_weights() if settings.class_weights else np.ones(outputs)
            shares = np.bincount(y, weights[y], outputs) / weights[y].sum()
            base, seen = np.log(np.maximum(shares, _LEAST_SHARE)), np.flatnonzero(shares)
            groups = [seen[1:] if len(seen) == 2 else seen]  # of two classes, the second's trees decide both
            losses: tuple[_Loss, _Loss] = _LogLoss(y, base, weights[y]), _LogLoss(held_y, base, weights[held_y])
        else:
            base = y.mean(axis=0, dtype=np.float64)
            groups = list(np.arange(outputs)[:, None])  # each horizon stops by itself
            losses = _SquaredError(y, base), _SquaredError(held_y, base)
        with ThreadPoolExecutor(threads) as pool:
            grower = Grower(x, settings.depth, pool, threads)
            trees = [tree for columns in groups for tree in self._boost(grower, columns, held_x, *losses)]
        return _table(trees) | {"base": base}

    def _boost(
        self, grower: Grower, columns: np.ndarray, held_x: np.ndarray, train: _Loss, held: _Loss
    ) -> Iterator[Tree]:
        """Grow a tree for each of these outputs in every round, until the validation loss stops falling."""
        rate, history = self.settings.rate, [held.mean(columns)]
        for _ in range(self.settings.trees):
            if self.should_stop():
                raise Stopped("Stopped.")
            for column, gradient, hessian in zip(columns, *train.derivatives(columns), strict=True):
                (feature, threshold, left, right, value), steps = grower.grow(gradient, hessian)
                value = rate * np.outer(value, np.arange(len(train.scores)) == column)
                tree = feature, threshold, left, right, value
                train.scores[column] += rate * steps
                held.scores += _walk(held_x, **_table([tree])).T
                yield tree
            history.append(held.mean(columns))
            if len(history) > _PATIENCE and min(history[-_PATIENCE:]) >= history[-_PATIENCE - 1] - _TOLERANCE:
                return

    def predict(self, state: State, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        sums = _summed(state, inputs, rows, self.settings.lags)
        return softmax(sums) if inputs.classify else sums


def _table(trees: list[Tree]) -> State:
    """All nodes in one table. Children count from their tree's root, and a leaf's left child is -1."""
    feature, threshold, left, right, value = (np.concatenate(column) for column in zip(*trees, strict=True))
    roots = np.cumsum([0, *(len(tree[0]) for tree in trees)])
    links = np.column_stack([feature, left, right]).astype(np.int64)
    return {"roots": roots, "links": links, "threshold": threshold, "value": value}


def _summed(state: State, inputs: Inputs, rows: np.ndarray, lags: int) -> np.ndarray:
    nodes = [state[name] for name in ("roots", "links", "threshold", "value")]
    try:
        return np.concatenate(
            [(_walk(x, *nodes) + state["base"]).astype(np.float32) for x in inputs.lagged(rows, lags)]
        )
    except IndexError:
        raise InputError("The stored trees are damaged.") from None


@njit(cache=True, boundscheck=True)  # the nodes may come from a colleague's session
def _walk(x: np.ndarray, roots: np.ndarray, links: np.ndarray, threshold: np.ndarray, value: np.ndarray) -> np.ndarray:
    sums = np.zeros((len(x), value.shape[1]))
    for root in roots[:-1]:
        for row in range(len(x)):
            node = root
            while links[node, 1] >= 0:
                child = root + links[node, 1 if x[row, links[node, 0]] <= threshold[node] else 2]
                if child <= node:
                    raise IndexError
                node = child
            for k in range(value.shape[1]):
                sums[row, k] += value[node, k]
    return sums
