"""What a worker loads before it begins."""

import gc
import sys

from lobtui import resources
from lobtui.worker import warm

PIPELINE = ("lobtui.worker.handlers", "lobtui.data.catalog", "lobtui.pipeline.run")
TORCH = ("lobtui.training.learner",)
OFTEN_USED = ("lobtui.training.kernels.cpu", "lobtui.dataset.sources.book.source", "scipy.optimize")


def load(*modules: str) -> None:
    """Import them, and put what they made beyond the garbage collector, which would go through it again and again."""
    if missing := [module for module in modules if module not in sys.modules]:
        resources.preload(*missing)
        gc.freeze()


def rehearse() -> None:
    """Do what pydantic and numba put off until their first use."""
    from lobtui.study import toml

    toml.load("quickstart")
    warm.load_compiled()
    gc.freeze()
