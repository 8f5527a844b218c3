"""From stored data to a dataset that is known not to leak. Runs, sweeps and the Gymnasium adapter all start here."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from lobtui.audit import leaks
from lobtui.data import sql
from lobtui.data.store import Pool
from lobtui.dataset import prepared
from lobtui.dataset.prepared import Dataset
from lobtui.dataset.sources import loading
from lobtui.pipeline import retest
from lobtui.sessions.requests import Request
from lobtui.study.groups import MANY_FEATURES
from lobtui.study.schema import Study
from lobtui.workspace import Workspace


@contextmanager
def prepare(
    workspace: Workspace,
    pool: Pool,
    study: Study,
    signals: Path | None = None,
    stage: Callable[..., None] = lambda name, done=0, total=0: None,
    check_leaks: bool = True,
    request: Request | None = None,
) -> Iterator[Dataset]:
    """The dataset's features can be read for as long as the context lasts. A run's request may set its split."""
    stage("features")
    with ExitStack() as held:
        with sql.watched(partial(stage, "features from a query")):
            source = held.enter_context(loading.load(workspace, pool, study, signals, partial(stage, "features")))
        if check_leaks:
            stage("leak check")
            leaks.check(source, pool, partial(stage, "leak check"))
        stage("labels")
        with sql.watched(partial(stage, "labels")):
            dataset = prepared.prepare(retest.with_periods(workspace, request, study, source) if request else source)
        yield dataset


def remarks(dataset: Dataset) -> list[str]:
    """What a user should know of how the data was taken."""
    found, count = dataset.source.remarks + dataset.labels.remarks, len(dataset.source.names)
    if count > MANY_FEATURES:
        found.append(f"{count} features are chosen. Past about {MANY_FEATURES}, models tend to fit noise.")
    return found
