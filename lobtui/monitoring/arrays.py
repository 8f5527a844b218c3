"""Arrays in state that is saved as JSON."""

from typing import Annotated

import numpy as np
from pydantic import PlainSerializer, PlainValidator

Floats = Annotated[
    np.ndarray, PlainValidator(lambda values: np.array(values, np.float64)), PlainSerializer(np.ndarray.tolist)
]


def no_floats() -> np.ndarray:
    return np.zeros(0)
