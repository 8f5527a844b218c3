"""What a worker last held in memory. A process that the system kills cannot say why, so it leaves this as it goes."""

import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from lobtui import memory
from lobtui.text import byte_size

PROC = Path("/proc")
_FILE, _LOG = "vitals.json", "worker.log"
_EVERY_S, _NOTED_CHANGE = 0.25, 0.1
_ABORTED = b"memory allocation of"  # the last words of polars, which a backtrace may follow
_BACKTRACE_BYTES = 2**16


class Vitals(NamedTuple):
    held: int  # bytes that no file backs
    allowed: int
    boot: str
    kills: int  # the processes that the system has killed for memory, since that boot
    logged: int  # bytes in the worker's log


def kills() -> tuple[str, int] | None:
    """This boot of this machine, and its kills for memory so far. Only Linux counts them."""
    with suppress(OSError, KeyError):
        counts = dict(line.split() for line in (PROC / "vmstat").read_text().splitlines())
        return (PROC / "sys/kernel/random/boot_id").read_text().strip(), int(counts["oom_kill"])
    return None


def _held() -> int:
    _, resident, shared, *_ = map(int, (PROC / "self/statm").read_text().split())
    return (resident - shared) * os.sysconf("SC_PAGE_SIZE")


def _watch(folder: Path, ended: threading.Event) -> None:
    noted, logged = None, 0
    with suppress(OSError):
        logged = (folder / _LOG).stat().st_size
    while counted := kills():
        now = Vitals(_held(), memory.allowed(), *counted, logged)
        if not noted or now.kills != noted.kills or abs(now.held / noted.held - 1) > _NOTED_CHANGE:
            with suppress(OSError):  # a full disk, or a run that was removed
                draft = folder / f".{_FILE}.tmp"
                draft.unlink(missing_ok=True)
                draft.write_text(json.dumps(now))
                draft.replace(folder / _FILE)
                noted = now
        if ended.wait(_EVERY_S):
            return


@contextmanager
def watched(folder: Path) -> Iterator[None]:
    """Keep this process's vitals in a run's folder. They stay there only if it dies."""
    ended = threading.Event()
    thread = threading.Thread(target=_watch, args=(folder, ended), daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        with suppress(OSError):
            (folder / _FILE).unlink()


def lack_of_memory(folder: Path) -> str:
    """The signs that a dead worker ran out of memory, as a sentence; or nothing."""
    with suppress(OSError, ValueError, TypeError):
        last = Vitals(*json.loads((folder / _FILE).read_bytes()))
        held = f"When last seen it held {byte_size(last.held)} of the {byte_size(last.allowed)} there"
        large = last.held > last.allowed / 4
        if (now := kills()) and now[0] == last.boot and now[1] > last.kills:
            # The count does not say which process it was.
            sure = "probably" if large else "perhaps"
            return f"The worker was {sure} killed for lack of memory. {held}, and the system then killed a process."
        with (folder / _LOG).open("rb") as log:
            log.seek(max(last.logged, log.seek(0, os.SEEK_END) - _BACKTRACE_BYTES))
            if _ABORTED in log.read():
                return "The worker ran out of memory."
        if last.held > 0.8 * last.allowed:
            return f"The worker ended without a word, perhaps for lack of memory. {held}."
    return ""
