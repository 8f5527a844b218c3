"""Random forest and gradient boosting, fitted by scikit-learn and stored as arrays of nodes."""

from typing import Any

import numpy as np
from numba import njit
from sklearn import ensemble

from lobtui import resources
from lobtui.errors import InputError
from lobtui.models.base import Inputs, Model, State, Task, softmax
from lobtui.study import models

_LEAF_ROWS = 20
Tree = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # feature, threshold, left, right, value


class Forest(Model[models.Forest]):
    def fit(self, task: Task) -> State:
        settings, classify = self.settings, task.inputs.classify
        x, y = task.table(task.train, settings.lags, settings.max_rows)
        kind = ensemble.RandomForestClassifier if classify else ensemble.RandomForestRegressor
        forest = kind(
            settings.trees,
            max_depth=settings.depth,
            max_features="sqrt",
            min_samples_leaf=_LEAF_ROWS,
            n_jobs=resources.cores(),
            random_state=task.seed,
        )
        if classify and settings.class_weights:
            forest.set_params(class_weight="balanced")
        forest.fit(x, y if classify else y.squeeze())
        trees: list[Tree] = []
        for tree in (estimator.tree_ for estimator in forest.estimators_):
            value = np.zeros((tree.node_count, task.inputs.outputs))
            value[:, forest.classes_ if classify else slice(None)] = tree.value.reshape(tree.node_count, -1)
            trees.append(
                (tree.feature, tree.threshold, tree.children_left, tree.children_right, value / settings.trees)
            )
        return _joined(trees, np.zeros(task.inputs.outputs))

    def predict(self, state: State, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        return _summed(state, inputs, rows, self.settings.lags)


class Boosting(Model[models.Boosting]):
    def fit(self, task: Task) -> State:
        settings, outputs = self.settings, task.inputs.outputs
        x, y = task.table(task.train, settings.lags, settings.max_rows)
        held_x, held_y = task.table(task.validation, settings.lags, settings.max_rows)
        # Left to itself, scikit-learn would draw its validation rows at random from among the training rows.
        options = {"max_iter": settings.trees, "max_depth": settings.depth, "learning_rate": settings.rate}
        options |= {"early_stopping": True, "random_state": task.seed}
        fits: list[tuple[Any, np.ndarray]] = []
        if task.inputs.classify:
            weights = task.class_weights() if settings.class_weights else np.ones(outputs)
            fitted = ensemble.HistGradientBoostingClassifier(**options)
            fitted.fit(x, y, weights[y], X_val=held_x, y_val=held_y, sample_weight_val=weights[held_y])
            fits.append((fitted, fitted.classes_[-fitted.n_trees_per_iteration_ :]))
        else:
            for k in range(outputs):
                fitted = ensemble.HistGradientBoostingRegressor(**options)
                fits.append((fitted.fit(x, y[:, k], X_val=held_x, y_val=held_y[:, k]), np.array([k])))
        trees: list[Tree] = []
        base = np.zeros(outputs)
        for fitted, columns in fits:
            base[columns] = fitted._baseline_prediction.ravel()
            for round_ in fitted._predictors:
                for column, nodes in zip(columns, (tree.nodes for tree in round_), strict=True):
                    left = np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64))
                    value = np.outer(nodes["value"], np.arange(outputs) == column)
                    trees.append((nodes["feature_idx"], nodes["num_threshold"], left, nodes["right"], value))
        return _joined(trees, base)

    def predict(self, state: State, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        sums = _summed(state, inputs, rows, self.settings.lags)
        return softmax(sums) if inputs.classify else sums


def _joined(trees: list[Tree], base: np.ndarray) -> State:
    """All nodes in one table. Children count from their tree's root, and a leaf's left child is -1."""
    feature, threshold, left, right, value = (np.concatenate(column) for column in zip(*trees, strict=True))
    roots = np.cumsum([0, *(len(tree[0]) for tree in trees)])
    links = np.column_stack([feature, left, right]).astype(np.int64)
    return {"roots": roots, "links": links, "threshold": threshold, "value": value, "base": base}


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
