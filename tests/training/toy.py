import numpy as np

from lobtui.dataset.mirror import Mirror
from lobtui.models.base import Inputs, Task


def toy_task(classify=True, rows=1500, features=4, window=20, seed=0, lasting=1, mirrored=False):
    """The target follows the first feature, whose values last so many rows, and all else is noise."""
    random = np.random.default_rng(0)
    x = random.standard_normal((rows, features)).astype(np.float32)
    x[:, 0] = x[::lasting, 0].repeat(lasting)
    drive = x[:, 0] + 0.3 * random.standard_normal(rows)
    y = np.digitize(drive, [-0.5, 0.5]).astype(np.int8) if classify else np.outer(drive, [0.5, 1]).astype(np.float32)
    series = {"mid": 100 + drive.cumsum(), "imbalance": np.tanh(x[:, 0]), "signal": x[:, 0]}
    series["before"] = series["mid"] - x[:, 0]
    mirror = (
        Mirror(np.r_[0, 2, 1, 3:features], np.r_[-1, np.ones(features - 1)].astype(np.float32)) if mirrored else None
    )
    inputs = Inputs(
        x, np.array([0]), window, 3 if classify else 2, classify, series, mirror, book=(0, features // 4 * 4)
    )
    return Task(inputs, y, np.arange(window - 1, rows * 2 // 3), np.arange(rows * 2 // 3, rows), seed)
