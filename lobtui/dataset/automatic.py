"""Settling a study's `auto` keys from what its data holds, and how much of it there is. No price is read."""

from typing import Any

from lobtui.data import holdout
from lobtui.data.store import Part, Pool
from lobtui.dataset import contents, selection
from lobtui.study import toml
from lobtui.study.groups import AUTO, AUTO_GROUPS, NEEDS
from lobtui.study.schema import Study

_LEAST_TRADES = 50  # in a day, on average, for them to serve as the clock
_SLOW_NS = 10**9  # between rows, from which sums over fractions of a second say nothing new
_SNAPSHOT_HORIZON = 10  # from one snapshot to the next, the mid seldom moves
_ROWS_PER_MID_CHANGE = 10
_MANY_SAMPLES = 250_000
# The sizes that did best on the validation rows of one day of a Nasdaq stock, which is about so many samples.
_DAY_SAMPLES, _DAY_STEPS, _DAY_DROPOUT, _DAY_DECAY, _ROWS_IN_A_STEP = 5000, 100, 0.3, 3.0, 1536


def resolved(study: Study, pool: Pool) -> Study:
    """The study with a value in place of each `auto`."""
    if not study.auto and AUTO not in study.features.groups:
        return study
    own = selection.sampled(holdout.visible(pool), study.data)  # sealed rows change nothing, even by their number
    bars = bool(selection.interval(own, study.data))
    study = _with(study, _for_bars(study) if bars else _for_books(study, own))
    samples = sum(part.rows if bars else _samples(study, part) for part in own.parts)
    trained = samples * (1 - study.split.validation) * (1 if pool.seal else 1 - study.split.test)
    return _with(study, _sizes(study, max(trained, 1)))


def changes(study: Study, settled: Study) -> list[str]:
    """What the data decided, as `--set` takes it."""
    keys, values = [*study.auto, *(["features.groups"] if AUTO in study.features.groups else [])], toml.flatten(settled)
    dropped = tuple(f"models.{name}." for name in study.models if name not in study.kept_models)
    idle = dropped if study.networks else (*dropped, "train.", "seeds")
    chosen = [key for key in keys if values[key] is not None and not key.startswith(idle)]
    return [f"{key}={toml.as_setting(values[key])}" for key in chosen]


def _with(study: Study, values: dict[str, Any]) -> Study:
    settings = [
        f"{key}={toml.as_setting(value)}" for key, value in values.items() if key in (*study.auto, "features.groups")
    ]
    return toml.parse(toml.dump(study), settings)


def _groups(study: Study, automatic: list[str]) -> list[str]:
    return list(
        dict.fromkeys(each for name in study.features.groups for each in (automatic if name == AUTO else [name]))
    )


def _for_bars(study: Study) -> dict[str, Any]:
    return {"samples.clock": None, "label.horizon": None, "features.groups": _groups(study, ["last_move"])}


def _for_books(study: Study, own: Pool) -> dict[str, Any]:
    lacking, parts = contents.lacking(own), own.parts
    traded = "trades" not in lacking and sum(part.quality.executions for part in parts) >= _LEAST_TRADES * len(parts)
    clock = study.samples.clock if "samples.clock" not in study.auto else "executions" if traded else "events"
    counts_rows = clock == "events" and not study.label.horizon_ms and study.label.kind not in ("returns", "direction")
    slow = sum(part.last_ts_ns - part.first_ts_ns for part in parts) >= _SLOW_NS * sum(part.rows for part in parts)
    groups = [name for name in AUTO_GROUPS if lacking.keys().isdisjoint(NEEDS.get(name, ()))]
    return {
        "samples.clock": clock,
        "label.horizon": _SNAPSHOT_HORIZON if counts_rows and not traded else 1,
        "features.groups": _groups(study, [name for name in groups if not (slow and name == "bursts")]),
    }


def _samples(study: Study, part: Part) -> float:
    """Roughly how many a day gives."""
    match study.samples.clock:
        case "events":
            return part.rows
        case "time":
            return (part.last_ts_ns - part.first_ts_ns) / 1e6 / study.samples.interval_ms
        case "mid_changes":
            return part.rows / _ROWS_PER_MID_CHANGE
    return part.quality.executions


def _sizes(study: Study, trained: float) -> dict[str, Any]:
    """More rows bear more steps, more units and less regularisation."""
    train, days = study.train, max(trained / _DAY_SAMPLES, 1)
    steps = _DAY_STEPS * days**0.65
    scored = study.features.window * (1 - train.warmup) if train.mode == "stream" else 1
    scored = study.features.window if train.mode == "stateful" else scored
    steps *= max(_ROWS_IN_A_STEP / (train.batch * scored), 1)
    sizes: dict[str, Any] = {
        "train.max_steps": None if study.agents else int(_rounded(steps)),  # an agent counts other steps
        "train.l2": _rounded(_DAY_DECAY * _DAY_STEPS / steps) if train.optimiser == "adamw" else 0,
    }
    sizes["train.rate"], units = (0.005, 32) if trained < _MANY_SAMPLES else (0.003, 64)
    sizes["seeds"] = 1 if trained < _MANY_SAMPLES else 2  # longer fits end further apart, so their mean gains more
    for name in study.models:
        sizes[f"models.{name}.hidden"] = sizes[f"models.{name}.dense"] = units
        sizes[f"models.{name}.dropout"] = round(_DAY_DROPOUT / days, 1)
    return sizes


def _rounded(value: float) -> float:
    """To two figures, so that a few rows more or fewer seldom change the study."""
    return float(f"{value:.2g}")
