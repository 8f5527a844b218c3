"""Choosing a study's kind of source, and loading it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from lobtui import cache, spill
from lobtui.data.store import Pool
from lobtui.dataset import automatic, features, selection
from lobtui.dataset.sources.bars.source import BarSource, SeriesSource
from lobtui.dataset.sources.base import Resolution, Source
from lobtui.dataset.sources.book.source import BookSource
from lobtui.dataset.sources.fi2010 import Fi2010Source
from lobtui.study.schema import Study
from lobtui.workspace import Workspace


@contextmanager
def load(
    workspace: Workspace,
    pool: Pool,
    study: Study,
    signals: Path | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
    resolution: Resolution | None = None,
) -> Iterator[Source]:
    """The study's samples from the pool, whose features can be read for as long as the context lasts.

    `signals` is the folder of its signal files, and `resolution` the one that a saved model was fitted at.
    """
    study = automatic.resolved(study, pool)
    if resolution:
        study = _at_resolution(study, resolution)
    own = selection.sampled(pool, study.data)
    with cache.using(workspace) as (cached, scratch), spill.into(scratch):
        if selection.interval(own, study.data):
            bars = SeriesSource if own.parts[0].kind == "series" else BarSource
            source: Source = bars.load(workspace, pool, own, study, signals, scratch, cached)
        else:
            book = Fi2010Source if any(part.instrument == "normalised" for part in own.parts) else BookSource
            levels = resolution.levels if resolution else None
            source = book.load(workspace, pool, own, study, signals, scratch, cached, progress, levels)
        if cached.has_grown:
            cache.trim(workspace)  # now too, since the run may be long
        yield replace(source, pool=replace(source.pool, seal=pool.seal)) if pool.seal else source


def _at_resolution(study: Study, resolution: Resolution) -> Study:
    sampled = {"interval": resolution.interval} if resolution.interval else {"kind": "book"}
    groups = features.chosen(study, bars=bool(resolution.interval))
    changes = {"data": study.data.model_copy(update=sampled)}
    return study.model_copy(update=changes | {"features": study.features.model_copy(update={"groups": groups})})
