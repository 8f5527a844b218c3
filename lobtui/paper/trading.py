"""One paper run, from its request to its result.

A stream gives the same result however its rows are cut into batches. So a run that is resumed pushes the rows that its
checkpoint counts once more, keeps nothing of that but the stream's state, and goes on.
"""

import gc
import math
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace

import polars as pl

from lobtui.data import catalog
from lobtui.data.feeds import Record
from lobtui.errors import InputError, Stopped
from lobtui.events.types import Stage, Started
from lobtui.jobs.runs import versions
from lobtui.monitoring.batch import Pushed, by_symbol
from lobtui.monitoring.delays import Delays
from lobtui.monitoring.monitor import Monitor
from lobtui.monitoring.origin import Origin
from lobtui.monitoring.publisher import Publisher
from lobtui.paper import looks, tables
from lobtui.paper.live import LiveBars, LiveBooks, LiveFeed
from lobtui.paper.stored import Arrival, StoredRows, known_ns, paced
from lobtui.pipeline.context import RunContext
from lobtui.results.live import FeedState
from lobtui.results.run import PaperAccount, PaperResult, PaperTrading
from lobtui.sessions.folders import Run
from lobtui.sessions.model_folder import ModelFolder
from lobtui.sessions.paper import Checkpoint, PaperRequest, traded_run
from lobtui.sessions.requests import FORMAT
from lobtui.streaming.stream import Stream, Update
from lobtui.study.schema import Study
from lobtui.workspace import Workspace

FLUSH_S = 1.0
FIRST_MESSAGE_S = 5.0  # how long a new connection may take to give one
DEVICE = "cpu"
_SWITCH_S = 1e-4


def execute(context: RunContext) -> PaperResult:
    """Save the run's result and return it. One that is stopped saves what it has so far."""
    run = context.run
    run.check_links()
    if run.has_results() and isinstance(result := run.result(), PaperResult) and result.status == "finished":
        tables.remove_chunks(run)  # it was killed at the very end
        return result
    run.discard_result()
    run.log(Started(DEVICE))
    context.stage("loading")
    with ExitStack() as stack:
        trader = _Trader(context, stack)
        try:
            trader.trade()
        except Stopped:
            with suppress(FileNotFoundError):  # the run was removed
                trader.stop()
            raise
        return trader.finish()


class _Trader:
    def __init__(self, context: RunContext, stack: ExitStack) -> None:
        workspace, run = context.workspace, context.run
        self._context, self._run, self._feed = context, run, PaperRequest.of(run)
        feed, request, parent = self._feed, run.request(), traded_run(workspace, run)
        self._saved = Checkpoint.of(run) if (run.folder / Checkpoint.file).exists() else Checkpoint()
        self._live: LiveFeed | None = None
        if feed.live:
            self._live = stack.enter_context(closing(self._live_feed()))
            self._pool = self._live.stored()
        else:
            pool = catalog.for_run(workspace, request.parts, request.sealed_from, feed.hides_sealed)
            self._pool = replace(pool, seal=None)
        self._stream = Stream.load(
            workspace,
            ModelFolder.of_run(parent),
            feed.model,
            trade_from_ns=feed.start_ns,
            trade_from_seq=feed.start_seq,
            accounts=feed.accounts,
            foresee=None if feed.live else self._pool,
        )
        if feed.live and not feed.interval:
            self._stream.rehearse(_first_rows(workspace, parent, context.study))
        self._assumptions = parent.finished_result().verdict.assumptions  # it trades under the same terms
        self._ledger = looks.Ledger(context, parent, feed)
        origin = Origin.of(parent, feed.model, self._pool.simulated, feed.skips_forward)
        self._monitor = Monitor(origin, self._saved.monitor)
        self._publisher, self._tables = Publisher(run), tables.Tables(run, self._saved.written)
        # Another thread writes, so that a slow disk does not delay a decision.
        self._writer = stack.enter_context(ThreadPoolExecutor(1))
        self._writing: Future[None] = self._writer.submit(lambda: None)
        self._fed, self._made = Counter(self._saved.fed), Counter(self._saved.written)
        self._unwritten: list[Update] = []
        self._last = self._stream.push(pl.DataFrame(schema={"symbol": pl.String}))
        self._flushed_s, self._followed_s, self._is_caught_up = time.monotonic(), self._saved.followed_s, False

    def _live_feed(self) -> LiveFeed:
        feed, store = self._feed, catalog.own_store(self._context.workspace)
        job = Record(feed.symbols, feed.levels)
        if feed.interval:
            return LiveBars(store, job, self._context.remark, feed.interval, feed.history_ns)
        return LiveBooks(store, job, self._context.remark, feed.start_ns)

    def trade(self) -> None:
        context, live = self._context, self._live
        for remark in self._ledger.remarks():
            context.remark(remark)
        if live:
            self._ledger.enter_today()
            context.stage("catching up")
            live.catch_up()
            self._pool = live.stored()
        self._monitor.delays = live.delays if live else Delays(self._pool.parts)
        if self._pool.parts:
            self._trade_stored(StoredRows(self._pool, context.study, live.before_start(self._pool) if live else {}))
        elif self._fed:
            raise InputError(f"The rows that run {self._run.id} recorded are no longer in the store.")
        self._is_caught_up = True
        if live and self._has_time_left():
            self._follow(live)

    def _has_time_left(self) -> bool:
        """A run that resumes in its last seconds would hear nothing, and take that for a fault of the stream."""
        if self._feed.seconds is None:
            return True
        return self._feed.seconds - self._followed_s > (FIRST_MESSAGE_S if self._followed_s else 0)

    def _trade_stored(self, stored: StoredRows) -> None:
        feed, total = self._feed, len(stored)
        self._replay(stored.read({}, self._saved.fed))
        if not feed.live:
            self._ledger.enter(stored.spans(feed.start_ns))
        blocks = stored.read(self._saved.fed)
        arrivals: Iterable[Arrival] = (Arrival([block]) for block in blocks)
        if feed.speed:
            arrivals = paced(blocks, feed.speed, feed.start_ns, stored.longest_wait_ns)
        progress = _Progress(self._run.log, "trading on paper")
        for arrival in arrivals:
            self._take(arrival, "flowing")
            progress.report(self._fed.total(), total)
            if self._context.should_stop():
                raise Stopped("Stopped.")

    def _replay(self, blocks: Iterable[pl.DataFrame]) -> None:
        made, rows = Counter[str](), 0
        for block in blocks:
            self._context.stage("catching up", rows, self._fed.total())
            made.update(tables.counts(self._push(block)))
            rows += len(block)
        as_before = math.isclose(self._profit(), self._saved.profit, abs_tol=1e-6)
        if not as_before or (+made, rows) != (+self._made, self._fed.total()):
            raise InputError(
                f"Run {self._run.id} cannot go on: its rows no longer give what it stored. Has a plugin or the data "
                "changed? Start a new paper run."
            )
        self._is_caught_up = True

    def _follow(self, live: LiveFeed) -> None:
        seconds, progress = self._feed.seconds, _Progress(self._run.log, "trading live on paper")
        began_s = time.monotonic() - self._followed_s
        with _deciding_promptly():
            for arrival in live.follow(seconds and seconds - self._followed_s, self._context.should_stop):
                self._followed_s = time.monotonic() - began_s
                self._ledger.enter_today()
                self._take(arrival, live.state)
                progress.report(int(self._followed_s), int(seconds or 0))
        if self._context.should_stop():
            self._take(live.cut(), "disconnected")
            raise Stopped("Stopped.")

    def _push(self, rows: Pushed) -> Update:
        """Predictions on rows that only warm the features are dropped."""
        self._last = update = self._stream.push(rows, complete=True)
        start = self._feed.start_ns, self._feed.start_seq
        update.predicted = [own for own in update.predicted if (own.keys.ts[-1], own.keys.seq[-1]) >= start]
        return update

    def _take(self, arrival: Arrival, state: FeedState) -> None:
        self._monitor.tries, decided = self._ledger.tries, []
        for rows in arrival.batches:
            update = self._push(rows)
            decided.append((rows, update, None if arrival.at_s is None else time.perf_counter() - arrival.at_s))
        for rows, update, latency_s in decided:
            self._fed.update({symbol: len(own) for symbol, own in by_symbol(rows)})
            self._made.update(added := tables.counts(update))
            self._unwritten += [update] if any(added.values()) else []
            if isinstance(rows, pl.DataFrame):  # which may start with rows that only warm the features
                rows = rows[known_ns(rows).search_sorted(self._feed.start_ns) :]
            if len(rows):
                self._monitor.observe(rows, update, latency_s)
        self._publisher.publish(self._monitor, state)
        # Rows that come as fast as they are taken wait for the disk, or they would pile up.
        if time.monotonic() - self._flushed_s >= FLUSH_S and (self._writing.done() or not self._live):
            self._flush()

    def _flush(self) -> None:
        self._writing.result()
        self._flushed_s = time.monotonic()
        if self._fed == Counter(self._saved.fed):
            return
        self._saved = Checkpoint(
            dict(self._fed), dict(self._made), self._profit(), self._followed_s, self._monitor.save()
        )
        store_rows = self._live.unsaved() if self._live else lambda: None
        self._writing = self._writer.submit(self._write, store_rows, self._unwritten, self._saved)
        self._unwritten = []

    def _write(self, store_rows: Callable[[], None], updates: list[Update], checkpoint: Checkpoint) -> None:
        """In this order, a kill leaves nothing counted that is not stored."""
        store_rows()
        if self._run.events.exists():  # a run that was removed stays removed
            self._tables.append(updates)
            checkpoint.save(self._run)
            self._tables.merge()

    def _settle(self) -> None:
        """Write all that waits. A live run's request then lists the rows that it traded."""
        self._flush()
        self._writing.result()
        if self._live:
            self._live.close()
            self._run.save_request(replace(self._run.request(), parts=versions(self._live.stored().parts)))

    def stop(self) -> None:
        if self._is_caught_up and self._run.events.exists():
            self._settle()
            self._save_result("stopped")

    def finish(self) -> PaperResult:
        self._settle()
        self._last = self._stream.close()
        self._made.update(tables.counts(self._last))
        self._monitor.observe(pl.DataFrame(), self._last)
        self._tables.finish(self._last)
        result = self._save_result("finished")
        tables.remove_chunks(self._run)
        return result

    def _profit(self) -> float:
        return sum(account.profit for account in self._last.standing)

    def _save_result(self, status: str) -> PaperResult:
        run, about, standing = self._run, self._run.glance().about, sorted(self._last.standing)
        self._ledger.count_tries()
        self._monitor.tries = self._ledger.tries
        self._publisher.publish(self._monitor, "disconnected" if self._live else "flowing", last=True)
        pnl, capital = self._profit(), self._stream.capital * self._feed.accounts
        trading = PaperTrading(
            live=self._feed.live,
            rows=self._fed.total(),
            **{name: self._made[name] for name in tables.NAMES},
            accounts=[PaperAccount(symbol=own.symbol, position=own.position, pnl=own.profit) for own in standing],
            pnl=pnl if capital else None,
            net=pnl / capital if capital else None,
        )
        result = PaperResult(
            format=FORMAT,
            run=run.id,
            session=run.session.id,
            status=status,
            study=about.study,
            device=DEVICE,
            dev=False,
            parent=about.parent,
            verdict=self._monitor.verdict().model_copy(update={"assumptions": self._assumptions}),
            data=about.data,
            simulated=about.simulated,
            remarks=list(run.state().remarks),
            paper=trading,
            findings=self._monitor.findings(),
        )
        run.save_result(result)
        return result


@contextmanager
def _deciding_promptly() -> Iterator[None]:
    """Keep Python from holding a decision up.

    By default the thread that stores, or the one that reads a burst, keeps the interpreter for 5 ms at a time. And a
    full collection of garbage would go through all that the libraries have loaded.
    """
    usual_s = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_S)
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
        sys.setswitchinterval(usual_s)


def _first_rows(workspace: Workspace, run: Run, study: Study) -> pl.DataFrame:
    request = run.request()
    pool = catalog.for_run(workspace, request.parts, request.sealed_from, request.dev)
    return next(StoredRows(pool, study).read({}))


class _Progress:
    """Logs a stage ever more rarely, since a paper run may go on for weeks."""

    def __init__(self, log: Callable[[Stage], None], name: str) -> None:
        self._log, self._name, self._began_s, self._next_s = log, name, time.monotonic(), 0.0

    def report(self, done: int, total: int) -> None:
        if (age_s := time.monotonic() - self._began_s) >= self._next_s:
            self._next_s = age_s + max(age_s / 30, 0.5)
            self._log(Stage(self._name, done, total))
