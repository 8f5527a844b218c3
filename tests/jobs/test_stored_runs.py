"""Run folders that are damaged, or that say what they should not."""

import random

import pytest

from benchmarks import flips
from lobtui.errors import DamagedError, InputError
from lobtui.events.types import Ended, Queued
from lobtui.jobs import runs


def test_no_flipped_bit_in_a_run_is_read_as_data(lab, day):
    result = lab.run("imbalance", {"only": "logistic", "backtest.execution": "passive"}, data=day)
    outcomes = flips.run_trial(lab, result, day, 16, random.Random(0))
    assert outcomes["refused"] >= 18 and not outcomes["wrong"] and not lab.repair().damaged
    result.run.table("fills").unlink()
    with pytest.raises(DamagedError, match=rf"fills\.parquet is damaged: it is missing.*lobtui remove {result.id}"):
        lab.sql("FROM fills")
    assert [result.id in message for message in lab.repair().damaged] == [True]
    lab.remove(result.id)
    assert lab.sql("FROM fills").is_empty()


@pytest.mark.parametrize(
    "text", ["{", "[]", '{"format": 1}', '{"format": 1, "verdict": 3}', '{"format": 1, "verdict": {"grade": "skill"}}']
)
def test_damaged_results_are_named(lab, text):
    run = lab.session.new_run()
    (run.folder / "results.json").write_text(text)
    with pytest.raises(InputError, match=r"results\.json is damaged"):
        run.result()


@pytest.mark.parametrize(("job", "message"), [("record", "recording is not resumed"), ("import", "neither a run")])
def test_only_runs_and_sweeps_are_resumed(lab, job, message):
    run = lab.session.new_run()
    run.log(Queued(job=job))
    run.log(Ended("stopped"))
    with pytest.raises(InputError, match=message):
        runs.resume(lab.workspace, run)
