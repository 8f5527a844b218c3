"""What Linux's control groups allow this process, as in a container or a batch job."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path


def folders(controller: str, root: Path = Path("/")) -> Iterator[Path]:
    """Those of this process's group and of its ancestors, under either version. `root` is the file system's."""
    with suppress(OSError):  # only Linux has control groups
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                own = Path(group.lstrip("/"))
                yield from (root / "sys/fs/cgroup" / controllers / folder for folder in (own, *own.parents))


@cache
def cpu_quota(root: Path = Path("/")) -> int | None:
    """The cores' worth of processor time that it may take, rounded up, if that is limited."""
    quotas = []
    for folder in folders("cpu", root):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # there is no such file, or it says "max"
                quota, period = (int(word) for name in names for word in (folder / name).read_text().split())
                if quota > 0:
                    quotas.append(math.ceil(quota / period))
    return min(quotas, default=None)
