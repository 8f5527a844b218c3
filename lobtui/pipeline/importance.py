"""Permutation importance: the score that a model loses when a column or a group is moved out of step."""

from typing import NamedTuple

import numpy as np

from lobtui.dataset.targets.predictions import Predictions
from lobtui.metrics.thinning import thinned_places
from lobtui.pipeline.excerpt import Excerpt, columns_by_group, rows_read
from lobtui.pipeline.fitting import FoldFitter
from lobtui.training.windows import packed

MOST_ROWS, LEAST_ROWS = 10_000, 500  # that each column or group is measured on
BUDGET_ROWS, BUDGET_PRODUCTS = 200_000, 5e10  # for all of one model's columns and groups together
# Of the rows. It is no simple fraction, so that no symbol's rows meet another's at the same times.
_SHIFT = 0.382


class Importance(NamedTuple):
    groups: dict[str, float]
    columns: dict[str, float]  # empty where that would cost too much


def permutation_importance(fitter: FoldFitter, name: str, validation: Predictions) -> Importance:
    """On runs of validation rows from across the period and the symbols.

    The columns are shifted circularly, which keeps their autocorrelation.
    """
    by_group, window = columns_by_group(fitter.dataset.source, name), rows_read(fitter.study, name)
    groups = {group: list(own.values()) for group, own in by_group.items()}
    columns = {column: [place] for own in by_group.values() for column, place in own.items()}
    budget, least = _budget_rows(fitter, name), min(LEAST_ROWS, len(validation.rows))
    if budget < least * (len(groups) + len(columns)):
        columns = {}
    count = int(np.clip(budget // (len(groups) + len(columns)), LEAST_ROWS, MOST_ROWS))
    places = spread_runs(len(validation.rows), count, window)
    rows, truth, target = validation.rows[places], validation.truth[places], validation[name].target
    excerpt = Excerpt(fitter.inputs_of(name), rows, packed(rows, window)[0], window)
    shifted = np.roll(excerpt.x, round(_SHIFT * len(excerpt.x)), axis=0)
    outputs = excerpt.outputs(fitter.models[name], [[], *groups.values(), *columns.values()], shifted)
    scores = (target.merit(target.main_scores(truth, own)) for own in outputs)
    if not np.isfinite(whole := next(scores)):
        return Importance({}, {})
    return Importance(
        groups={group: whole - next(scores) for group in groups},
        columns={column: whole - next(scores) for column in columns},
    )


def spread_runs(total: int, count: int, length: int) -> np.ndarray:
    """About `count` of `total` places, in runs of this length from all over. A run shares the history that it needs."""
    if total <= count:
        return np.arange(total)
    length = min(length, max(count // 20, 1))  # with fewer runs, most symbols and days would be missed
    firsts = thinned_places(total // length, count // length) * length
    return (firsts[:, None] + np.arange(length)).ravel()


def _budget_rows(fitter: FoldFitter, name: str) -> float:
    """How many rows the model may score. A network is taken to use each weight once for each step that it runs."""
    study, parameters = fitter.study, fitter.models[name].model.facts.parameters
    if name not in study.networks or not parameters:
        return BUDGET_ROWS
    carried = getattr(study.kept_models[name], "carries_state", False) and study.train.mode != "window"
    return min(BUDGET_ROWS, BUDGET_PRODUCTS / (parameters * study.seeds * (2 if carried else rows_read(study, name))))
