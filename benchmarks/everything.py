"""Each command, API call, screen, feature group and model on simulated data, at a usual size and ten times it.

Linux only. `python -m benchmarks.everything PART...` runs some of: commands, api, screens, groups, models.
"""

import asyncio
import re
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date
from functools import partial
from pathlib import Path

from benchmarks.harness import LOBSTER_GROUPS, command, scratch
from lobtui import api
from lobtui.data.simulate import Market, timed, write_days
from lobtui.dataset import prepared
from lobtui.dataset.sources import loading
from lobtui.dataset.sources.base import Source
from lobtui.pipeline.context import RunContext
from lobtui.pipeline.fitting import FoldFitter
from lobtui.study import models, toml
from lobtui.study.groups import BAR_GROUPS
from lobtui.tui import panes
from lobtui.tui.app import Workstation
from lobtui.tui.session import LiveSession

Cost = tuple[float, float]  # seconds, and peak GB
Costs = Iterator[tuple[str, Cost]]
# The usual sizes: 150,000 book rows, 44,000 hourly bars, 50 stocks for 1,500 days, and 17,000 rows of 3 channels.
KINDS = {
    "book": ("imbalance", lambda to, n: write_days(to, Market(minutes=95, seed=77), ["SIM"], date(2024, 1, 2), n)),
    "bars": ("crypto-forecast", lambda to, n: timed.write_klines(to, days=1825 * n, seed=77)),
    "panel": ("long-short", lambda to, n: timed.write_panel(to, 50 * n, reversal=0.02, members=True, seed=77)),
    "series": ("ltsf", lambda to, n: timed.write_channels(to, days=720 * n, seed=77)),
}
FIXED_WORK = ["train.max_steps=100", "train.validate_every=50", "train.patience=99"]


def peak_gb() -> float:
    """Since the last call."""
    peak_kb = int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0])
    Path("/proc/self/clear_refs").write_text("5")
    return peak_kb / 1e6


def cost(work: Callable[[], object]) -> Cost:
    """In this process, whose memory at the start counts too."""
    peak_gb()
    started = time.perf_counter()
    work()
    return time.perf_counter() - started, peak_gb()


def commands(lab: api.Lab, kind: str, data: Path) -> Costs:
    study, out, view = KINDS[kind][0], lab.workspace.root / "out.parquet", "bars" if kind == "panel" else kind
    lines = [["import", data], ["data"], ["sql", f"SELECT date, count(*) FROM {view} GROUP BY ALL"], ["run", study]]
    lines += [
        ["runs"],
        ["report"],
        ["replay", "last", "--headless"],
        ["compare", "last"],
        ["predict", "last", "-o", out],
    ]
    lines += [["export", what, "-o", out] for what in ("dataset", "features", "predictions")]
    lines += [["reprice", "last", "--set", "backtest.fee_bps=1"]] * (kind != "series")
    lines += [["combine", "last", "last:buy_and_hold"]] * (kind in ("bars", "panel"))
    lines += [["resample", "1s" if kind == "book" else "1w", "-o", out]]
    swept = ['sweep."models.nlinear.penalty"=[1, 2]'] if kind == "series" else ["sweep.seed=[1, 2]", *FIXED_WORK]
    lines += [["sweep", study, *(f"--set={setting}" for setting in swept)]] * (kind != "panel")
    lines += [["run", "ppo", "--set", "only=ppo_mlp"]] * (kind in ("book", "bars"))
    for line in lines:
        yield " ".join(line[:2] if line[0] in ("export", "run") else line[:1]), command(lab.workspace.root, *line)[:2]


def _last(lab: api.Lab, kind: str, data: Path) -> api.Result:
    done = [row["run"] for row in lab.runs() if row["study"] == KINDS[kind][0] and row["status"] == "finished"]
    return lab.result(done[0]) if done else lab.run(KINDS[kind][0], data=data)


def calls(lab: api.Lab, kind: str, data: Path) -> Costs:
    result, view = _last(lab, kind, data), "bars" if kind == "panel" else kind
    yield "import_data", cost(lambda: api.open(lab.workspace.root / "other").import_data(data))
    yield "sql, all rows", cost(lambda: lab.sql(f"FROM {view}"))
    yield "run", (cost(lambda: lab.run(KINDS[kind][0]))[0], 0)
    yield "predictions", cost(result.predictions)
    yield "predict", cost(lambda: lab.predict(result))


def screens(lab: api.Lab, kind: str, data: Path) -> Costs:
    """From the key until the screen's background work is done, in its slowest view."""
    run, found = _last(lab, kind, data).run, {}

    async def visit() -> None:
        app = Workstation(LiveSession(lab.workspace))
        async with app.run_test(size=(160, 48)) as pilot:
            await pilot.pause(0.5)
            app.select(run)
            app.open_study(KINDS[kind][0])
            for name, key in list(panes.KEYS.items())[1:]:
                slowest, views = 0.0, 1
                while views:
                    started = time.perf_counter()
                    await pilot.press(key)
                    await pilot.pause(0.25 * (name == "study"))  # its preview waits for typing to end
                    while any(worker.group != "scan" and not worker.is_finished for worker in app.workers):
                        await pilot.pause(0.01)
                    views = (
                        (len(app.pane.views) if name in ("evaluate", "backtest") else 1) - 1
                        if key != "v"
                        else views - 1
                    )
                    slowest, key = max(slowest, time.perf_counter() - started), "v"
                found[name] = slowest, peak_gb()
                app.set_focus(None)

    asyncio.run(visit())
    yield from found.items()


@contextmanager
def _samples(lab: api.Lab, kind: str, data: Path, *settings: str) -> Iterator[Source]:
    tables = f"data.kind = '{'book' if kind == 'book' else 'bars'}'\nfeatures.typical_vwap = true"
    with loading.load(lab.workspace, lab.pool(data), toml.parse(tables, settings)) as found:
        yield found


def groups(lab: api.Lab, kind: str, data: Path) -> Costs:
    def load(name: str) -> None:
        with _samples(
            lab, kind, data, f"features.groups={name}", "samples.clock=events", "models.majority.kind=majority"
        ):
            pass

    for name in {"book": LOBSTER_GROUPS, "panel": BAR_GROUPS}.get(kind, ()):
        shutil.rmtree(lab.workspace.cache / "features", ignore_errors=True)
        yield name, cost(partial(load, name))


def fits(lab: api.Lab, kind: str, data: Path) -> Costs:
    """Fitting, with 100 steps for a network, and predicting the test rows."""
    run = _last(lab, kind, data).run

    def fit(found: Source) -> None:
        own = lab.session.new_run()
        own.log(run.glance().about)
        fitter = FoldFitter(RunContext(lab.workspace, own, found.study, False, []), prepared.prepare(found), 0)
        fitter.predict(fitter.fold.test)
        shutil.rmtree(own.folder)

    for name, model in models.KINDS.items():
        forecasts = "classes" not in model.predicts
        if name in ("plugin", "past_mean", "blend") or kind != ("bars" if forecasts else "book"):
            continue
        settings = [f"models.m.kind={name}", *FIXED_WORK, *["models.m.sql=spread"] * (name == "signal")]
        settings += ["label.kind=values", "label.horizon=6", "features.groups=returns"] * forecasts
        with _samples(lab, kind, data, *settings, *["features.groups=raw_book"] * (name == "deeplob")) as found:
            yield name, cost(partial(fit, found))


PARTS = {"commands": commands, "api": calls, "screens": screens, "groups": groups, "models": fits}


def main(parts: list[str] | None = None) -> None:
    for kind, (_, write) in KINDS.items():
        with scratch() as folder:
            for times in (1, 10):
                write(folder / f"data{times}", times)
            for part in parts or PARTS:
                usual, large = (
                    dict(PARTS[part](api.open(folder / str(times)), kind, folder / f"data{times}")) for times in (1, 10)
                )
                for name, (seconds, peak) in usual.items():
                    tenfold, large_peak = large[name]
                    line = f"{kind:<7}{part:<9}{name:<22}{seconds:7.2f} s {peak:5.2f} GB"
                    line += f"  ×10:{tenfold:7.2f} s {large_peak:5.2f} GB"
                    print(line + "  GROWS FASTER THAN ITS JOB" * (tenfold > 12 * seconds + 0.1), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
