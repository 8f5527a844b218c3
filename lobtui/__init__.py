"""A terminal research workstation for limit order books. Notebooks start at `lobtui.api`."""

__version__ = "0.2.0"
