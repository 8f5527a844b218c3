"""The mirror image of a book, in which bids are asks and a rise is a fall."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np


class Image(NamedTuple):
    """What a column becomes in the mirror: this column, times this sign."""

    column: str
    sign: int


@dataclass(frozen=True, eq=False)
class Mirror:
    """Maps rows of features to those of the mirrored book."""

    partners: np.ndarray  # the column that each takes its value from
    signs: np.ndarray

    @classmethod
    def of(cls, names: list[str], images: Mapping[str, Image]) -> Self:
        """A column with no image among these is left as it is."""
        places = {name: place for place, name in enumerate(names)}
        own = [images.get(name, Image(name, 1)) for name in names]
        partners = [places.get(image.column, place) for place, image in enumerate(own)]
        return cls(np.array(partners), np.array([image.sign for image in own], np.float32))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.take(values, self.partners, axis=-1) * self.signs


def mirrored_targets(y: Any, classes: int | None) -> Any:
    """Classes run from `loss` to `gain`, so they are reversed. Returns change sign."""
    return classes - 1 - y if classes else -y
