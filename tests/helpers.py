"""Small builders that several test modules share."""

from contextlib import contextmanager

from lobtui.dataset import prepared, samples
from lobtui.study import toml

BASELINES = {"only": "logistic,last_move"}
SMALL = {"features.window": 20, "models.lstm.hidden": 8, "train.max_steps": 20}
STEM = "XYZ_2012-06-21_34200000_57600000"


def write_pair(folder, messages, books, stem=STEM):
    """LOBSTER files from rows, or from text."""
    folder.mkdir(parents=True, exist_ok=True)
    for role, rows in (("message", messages), ("orderbook", books)):
        text = rows if isinstance(rows, str) else "".join(",".join(map(str, row)) + "\n" for row in rows)
        (folder / f"{stem}_{role}_1.csv").write_bytes(text.encode())
    return folder


def study(*settings, name="quickstart"):
    return toml.load(name, settings)


@contextmanager
def sampled(lab, data, *settings, name="quickstart"):
    with samples.load(lab.workspace, lab.pool(data), study(*settings, name=name)) as found:
        yield found


def dataset(lab, data, *settings, name="quickstart"):
    with sampled(lab, data, *settings, name=name) as found:
        return prepared.prepare(found)
