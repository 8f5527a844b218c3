"""Showing a monitor's view to whoever follows the run, and keeping a few views for its replay."""

import time
from collections.abc import Callable

from lobtui.events import log
from lobtui.events.types import Snapshot
from lobtui.monitoring.monitor import Monitor
from lobtui.results.live import FeedState
from lobtui.sessions.folders import Run

INTERVAL_S = 0.3
_LOGGED_SHARE = 1 / 30  # of the run's age, between logged snapshots: about 130 in five minutes, and 360 in a week


class Publisher:
    """The newest snapshot replaces `Run.latest`. The log gets ever fewer, and grows with the logarithm of time."""

    def __init__(self, run: Run, clock: Callable[[], float] = time.time) -> None:
        self._run, self._clock, self._born = run, clock, run.glance().created_t or clock()
        self._shown = self._logged = 0.0
        self._feed: FeedState | None = None

    def publish(self, monitor: Monitor, feed: FeedState, last: bool = False) -> None:
        """Call it after every push, and while waiting: it returns at once unless a snapshot is due."""
        now = self._clock()
        if not last and feed == self._feed and now - self._shown < INTERVAL_S:
            return
        snapshot = Snapshot(monitor.view(feed).to_json())
        if last or self._feed is None or now - self._logged >= (now - self._born) * _LOGGED_SHARE:
            self._run.log(snapshot)
            self._run.latest.unlink(missing_ok=True)
            self._logged = now
        else:
            log.replace(self._run.latest, snapshot)
        self._shown, self._feed = now, feed
