"""An agent's target. It learns from its own profit, and its outputs are over the positions short, flat and long.

The study's label only scores it: its lean towards long or short stands for a prediction.
"""

from collections.abc import Sequence

import numpy as np

from lobtui.dataset.targets.base import References, Skill, Truth, or_worst
from lobtui.dataset.targets.classes import POSITIONS, Classes
from lobtui.metrics.scores import from_direction
from lobtui.results.models import Estimate, Scores, SeedScores


class Reward(Classes):
    def ensemble(self, members: np.ndarray) -> np.ndarray:
        """The first seed, which was best on validation. A mean of policies is no policy."""
        return members[0]

    def runs(self, rows: np.ndarray) -> list[np.ndarray]:
        """All at once, since each position depends on the one before."""
        return [rows]

    def _probabilities(self, outputs: np.ndarray) -> np.ndarray:
        return from_direction(self.signal(outputs), len(self.classes))

    @property
    def _output_names(self) -> Sequence[str]:
        return POSITIONS

    def scores(self, truth: Truth, outputs: np.ndarray, net: float | None = None) -> Scores:
        scores = super().scores(truth, outputs)
        return scores if net is None else scores.model_copy(update={"net": net})

    def merit(self, scores: Scores) -> float:
        return or_worst(scores.net)

    def graded_skill(self, truth: Truth, outputs: np.ndarray, blocks: np.ndarray, references: References) -> Skill:
        """An agent is judged by its profit alone."""
        return super().graded_skill(truth, outputs, blocks, {})._replace(decides=False)

    def lead(self, truth: Truth, outputs: np.ndarray, blocks: np.ndarray, baseline: np.ndarray) -> Estimate | None:
        return None

    def only_class(self, outputs: np.ndarray) -> str:
        return ""

    def seed_scores(self, truth: Truth, members: np.ndarray) -> dict[str, SeedScores] | None:
        """Its seeds are compared by their returns instead."""
        return None
