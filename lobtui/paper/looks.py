"""A paper run shows its model's scores, so it is a look at the rows that it trades."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime

from lobtui.audit import ledger
from lobtui.data import holdout
from lobtui.data.intervals import DAY_NS
from lobtui.dataset.sources.base import Spans
from lobtui.pipeline import looks
from lobtui.pipeline.context import RunContext
from lobtui.sessions.folders import Run
from lobtui.sessions.model_folder import ModelFolder
from lobtui.sessions.paper import PaperRequest, made_ns


class Ledger:
    """Enters rows before they are scored, so that a kill leaves no look uncounted."""

    def __init__(self, context: RunContext, parent: Run, feed: PaperRequest) -> None:
        self._context, self._feed, self._until_ns = context, feed, 0
        symbols = {*feed.symbols, *(part["symbol"] for part in parent.request().parts)}
        self._forward = {f"{symbol} ": [made_ns(parent) + 1, ledger.END_OF_TIME] for symbol in symbols}
        self.tries = 1  # on rows from after the model was made, as they were last counted
        groups = parent.finished_result().details.features
        self._shown = looks.shown_again(ModelFolder.of_run(parent), [feed.model], groups, context.plugins)

    def enter(self, spans: Spans) -> None:
        if spans:
            ledger.record(self._context.workspace, self._shown, spans)
        self.count_tries()

    def count_tries(self) -> None:
        self.tries = max(ledger.tries(self._context.workspace, self._forward), 1)

    def enter_today(self) -> None:
        """Live rows are entered up to the next midnight in UTC."""
        if (now_ns := time.time_ns()) >= self._until_ns:
            self._until_ns = (now_ns // DAY_NS + 1) * DAY_NS
            self.enter({f"{symbol} ": [self._feed.start_ns, self._until_ns] for symbol in self._feed.symbols})

    def remarks(self) -> Iterator[str]:
        """How the workspace's holdout bears on this run."""
        request = self._context.run.request()
        if self._feed.hides_sealed:
            yield f"{holdout.notice(str(request.sealed_from))} They are not traded."
        day = holdout.read(self._context.workspace).date
        if self._feed.live and day and (day <= str(datetime.now(UTC).date()) or self._feed.seconds is None):
            yield f"{holdout.notice(day)} Trading them as they come is a test, and counts as a look."
