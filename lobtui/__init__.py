"""A terminal research workstation for limit order books. Notebooks start at `lobtui.api`."""

from lobtui import resources

__version__ = "0.3.0"

resources.redirect_kernel_caches()  # numba chooses a kernel's cache as soon as its module is imported
resources.let_idle_threads_sleep()
