"""The table of labels: for each `label.kind`, how its moves are measured and which target learns them."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from lobtui.dataset.sources.base import Fold, Source
from lobtui.dataset.sources.fi2010 import Fi2010Source
from lobtui.dataset.targets import barriers, fi2010_labels, labels, sql_labels
from lobtui.dataset.targets.base import Target
from lobtui.dataset.targets.classes import THREE, TWO, Classes
from lobtui.dataset.targets.labels import Labels
from lobtui.dataset.targets.returns import Returns
from lobtui.dataset.targets.reward import Reward
from lobtui.dataset.targets.values import Values


class LabelKind(NamedTuple):
    measure: Callable[[Source, Fold], Labels]  # from the source, and the first fold before purging
    target: Callable[[Source], Target]
    known_part: Callable[[Source], np.ndarray] = labels.known_part  # of a label that is partly known in advance


_three, _two = partial(Classes, classes=THREE), partial(Classes, classes=TWO)
LABELS = {
    "move": LabelKind(labels.move, _three),
    "spread": LabelKind(labels.beyond_spread, _three),
    "direction": LabelKind(labels.next_changes, _two),
    "smoothed": LabelKind(labels.smoothed, _three),
    "smoothed_past": LabelKind(labels.smoothed_past, _three),
    "barrier": LabelKind(barriers.triple_barrier, _three),
    "median": LabelKind(labels.over_median, _two),
    "returns": LabelKind(labels.returns, Returns),
    "values": LabelKind(labels.values, Values),
}
_FI2010 = LabelKind(fi2010_labels.given, _three, fi2010_labels.known_part)


def label_kind(source: Source) -> LabelKind:
    label = source.study.label
    if label.kind == "given" or isinstance(source, Fi2010Source):
        return _FI2010
    return LABELS[label.kind]._replace(measure=sql_labels.from_query) if label.sql else LABELS[label.kind]


def of_model(target: Target, name: str) -> Target:
    """A model's target, which for an agent is its reward and for any other is the study's."""
    return Reward(target.source, target.classes) if name in target.source.study.agents else target
