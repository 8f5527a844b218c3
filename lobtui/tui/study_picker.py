"""The list of studies to open, with the data that each needs and whether the store has it."""

from collections.abc import Iterator
from pathlib import Path

from rich.text import Text

from lobtui.charts.style import ChartStyle, plain
from lobtui.data.store import Pool
from lobtui.dataset import selection
from lobtui.errors import InputError
from lobtui.study import toml
from lobtui.study.schema import Study

_KINDS = {"book": "order books", "bars": "bars", "series": "series", "any": "bars or books"}


def options(style: ChartStyle, studies: dict[str, Path], pool: Pool) -> Iterator[tuple[str, Text]]:
    for name, path in sorted(studies.items()):
        heading = plain(f"{name:<17} ", "bold")
        try:
            study = toml.load(str(path))
        except InputError as error:
            yield name, Text.assemble(heading, "\n  ", plain(" ".join(str(error).split()), style.bad))
            continue
        about = plain(" ".join(study.description.split()), style.muted)
        yield name, Text.assemble(heading, plain(f"{needs(study):<26} "), _in_store(style, study, pool), "\n  ", about)


def _least_symbols(study: Study) -> int:
    if study.backtest.enabled and study.backtest.strategy == "top_k":
        return study.backtest.k * (2 if study.backtest.allows_shorts else 1)
    return 2 if study.is_panel or study.split.held_out else 1


def needs(study: Study) -> str:
    what, least = f"{study.data.interval} {_KINDS[study.data.kind]}".strip(), _least_symbols(study)
    return what if least == 1 else f"{what}, {least}+ symbols"


def _in_store(style: ChartStyle, study: Study, pool: Pool) -> Text:
    try:
        own = selection.sampled(pool, study.data)
    except InputError:
        return Text("not in the store", style.bad)
    if len({part.symbol for part in own.parts}) < _least_symbols(study):
        return Text("too few symbols here", style.bad)
    kind = own.parts[0].kind
    if study.data.kind not in (kind, "any"):
        return Text(f"only from {_KINDS[kind]} here", style.warn)
    return Text("in the sample" if own.simulated else "in the store", style.good)
