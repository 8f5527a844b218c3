"""Each numeric study key at the extremes that the schema lets through, on a little data, with memory and time capped.

A run must finish or be refused with a message. $LOBTUI_KEYS is a pattern that chooses among the keys.
"""

import os
import re
import resource
import signal
import time
from collections import Counter
from collections.abc import Iterator
from datetime import date
from functools import reduce
from typing import Any, get_args

from benchmarks.harness import scratch
from lobtui import api, memory
from lobtui.data.simulate import Market, timed, write_days
from lobtui.dataset import selection
from lobtui.errors import LobtuiError, explain
from lobtui.jobs import process
from lobtui.study import applicability, fields, toml
from lobtui.study.schema import Study
from tests.helpers import spawn_inline

CAP_SECONDS, CAP_BYTES, HUGE = 10, 4 * 10**9, 10**30
BOOK, BARS = "features.window = 5\nlabel.horizon = 2\n", 'data.kind = "bars"\nfeatures.window = 5\n'
RETURNS, LOGISTIC = 'features.groups = ["returns"]\nlabel.kind = "direction"\n', "[models.logistic]\n"
QUOTE = BOOK + 'backtest.strategy = "quote"\n'
# The data, and a study. A key is tried in the first that uses it.
STUDIES = [
    ("book", BOOK + 'features.groups = ["imbalance"]\n' + LOGISTIC),
    ("book", BOOK + 'samples.clock = "time"\nlabel.kind = "barrier"\nbacktest.execution = "passive"\n' + LOGISTIC),
    ("book", BOOK + 'samples.clock = "volume"\nlabel.kind = "smoothed"\nsplit.kind = "rolling"\n' + LOGISTIC),
    ("book", 'features.window = 5\nlabel.kind = "returns"\nlabel.horizon_ms = 2000\n[models.ridge]\n'),
    ("book", QUOTE + "backtest.quote_levels = 2\n" + LOGISTIC),
    ("book", QUOTE + 'backtest.quoter = "avellaneda_stoikov"\n' + LOGISTIC),
    ("book", BOOK + 'backtest.strategy = "schedule"\n' + LOGISTIC),
    ("coins", BARS + RETURNS.replace("returns", "forecast") + 'backtest.strategy = "long_short"\n' + LOGISTIC),
    ("panel", BARS + RETURNS + 'backtest.strategy = "weights"\nsplit.train_days = 150\n' + LOGISTIC),
    ("panel", BARS + RETURNS + 'backtest.strategy = "top_k"\nbacktest.k = 2\n' + LOGISTIC),
    ("coins", BARS + RETURNS.replace("direction", "values") + "[models.dlinear]\n"),
    ("book", BOOK + "train.max_steps = 3\ntrain.rate_decay = 0.5\n[models.lstm]\nhidden = 4\n"),
    ("book", BOOK + "[models.forest]\ntrees = 3\n"),
    ("book", BOOK + "[models.boosting]\ntrees = 3\n"),
    ("book", BOOK + "[models.markov]\nsmoothing = 2\n"),
    ("book", BOOK + 'train.max_steps = 2\n[models.ppo]\ncore = "lstm"\nenvironments = 4\nhorizon = 4\n'),
]
_LONG_BY_DESIGN = r"train\.max_steps|models\.forest\.trees"


class OutOfTime(BaseException):
    pass


def extremes(study: Study, key: str) -> Iterator[float]:
    """The highest value that the key takes, and for a real number also the lowest."""
    *parents, leaf = key.split(".")
    section = reduce(lambda own, name: own[name] if isinstance(own, dict) else getattr(own, name), parents, study)
    field = type(section).model_fields[leaf]
    kinds = {field.annotation, *get_args(field.annotation)}
    bounds = {
        name: getattr(rule, name) for rule in field.metadata for name in ("gt", "ge", "lt", "le") if hasattr(rule, name)
    }
    if int in kinds:
        yield bounds.get("le", bounds.get("lt", HUGE + 1) - 1)
    elif float in kinds:
        yield float(bounds.get("le", bounds.get("lt", HUGE) * (1 - 1e-9)))
        if lowest := bounds.get("ge", bounds["gt"] + 1 / HUGE if "gt" in bounds else -HUGE):
            yield float(lowest)


def ending(lab: api.Lab, path: Any, key: str, value: float) -> tuple[str, str]:
    signal.setitimer(signal.ITIMER_PROF, CAP_SECONDS)
    try:
        lab.run(path, {key: value})
    except OutOfTime:
        return "TOO SLOW", ""
    except Exception as error:
        message = " ".join(explain(error)[0].split())
        clear = isinstance(error, LobtuiError) and not message.startswith(("Internal", "Out of memory"))
        return "refused" if clear else "FAILED", message
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return "finished", ""


def out_of_time(*_: object) -> None:
    raise OutOfTime


def main() -> None:
    process.spawn, os.environ[memory.VARIABLE] = spawn_inline, "1"
    resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
    signal.signal(signal.SIGPROF, out_of_time)
    tried, endings = set[str](), Counter[str]()
    with scratch() as folder:
        write_days(folder / "book", Market("planted", minutes=15, levels=2), ["SIM"], date(2024, 1, 2), 1)
        timed.write_klines(folder / "coins", days=40)
        timed.write_panel(folder / "panel", 6, days=300)
        for number, (data, text) in enumerate(STUDIES):
            lab, study = api.open(folder / str(number)), toml.parse(text)
            lab.import_data(folder / data)
            unused = applicability.unused_keys(
                study, selection.data_kind(selection.sampled(lab.pool(), study.data), study.data)
            )
            keys = [key.name for key in fields.keys_of(study) if key.name not in {*unused, *tried}]
            tried.update(keys)
            keys = [key for key in keys if re.match(os.environ.get("LOBTUI_KEYS", ""), key)]
            cases = [
                (key, value) for key in keys if not re.fullmatch(_LONG_BY_DESIGN, key) for value in extremes(study, key)
            ]
            (path := folder / "study.toml").write_text(text)
            if cases:
                lab.run(path)  # which compiles, and shows that the study itself is sound
            for key, value in cases:
                started = time.process_time()
                how, message = ending(lab, path, key, value)
                endings[how] += 1
                print(
                    f"{key} = {value:.6g}: {how} in {time.process_time() - started:.1f} s. {message[:170]}", flush=True
                )
    print(dict(endings))
