"""Comparing a paper run with a backtest, and cutting one short."""

import shutil
from contextlib import contextmanager

import pytest
from polars.testing import assert_frame_equal

from lobtui import api
from lobtui.jobs import process
from lobtui.sessions.paper import Checkpoint
from tests.helpers import spawn_inline

KEYS = ["symbol", "date", "seq", "ts"]
ORDER = {"predictions": KEYS, "trades": [*KEYS, "quantity", "price"], "orders": ["symbol", "date", "order_id"]}


@contextmanager
def inline_lab(folder):
    """For a fixture that outlasts a test."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(process, "spawn", spawn_inline)
        yield api.open(folder)


def copied(lab, made):
    shutil.copytree(made.workspace.root, lab.workspace.root)
    return lab.result("last")


def table(result, name, model="logistic"):
    rows = getattr(result, name)().drop("run")
    return rows.filter(**{rows.columns[0]: model}).sort(ORDER[name])


def assert_same_scores(paper, run, model="logistic"):
    """A backtest leaves out the last sample of a day, after which it cannot trade."""
    expected = table(run, "predictions", model).filter(split="test").select(*KEYS, "score")
    found = table(paper, "predictions", model).select(*KEYS, "score")
    assert len(found) - len(expected) <= len(found.unique(["symbol", "date"]))
    assert_frame_equal(found.join(expected, KEYS, how="semi"), expected, abs_tol=1e-5, rel_tol=1e-6)


@contextmanager
def killed_at_checkpoint(is_time):
    """The worker ends as a kill would end it, when its tables have rows that no checkpoint counts."""
    save = Checkpoint.save

    def dying(checkpoint, run):
        if is_time(checkpoint):
            raise KeyboardInterrupt
        save(checkpoint, run)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "save", dying)
        yield
