"""Run a lobtui command, then print the peak memory of this process plus that of its worker, in kB. Linux only."""

import re
import resource
import sys
import threading
from pathlib import Path

from lobtui.cli import invoke

invoke(sys.argv[1:])
for thread in threading.enumerate():
    if "wait" in thread.name:  # a worker counts once it has been waited for
        thread.join()
# This process's own ru_maxrss would start from its parent's.
own_kb = int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1])
print(own_kb + resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
