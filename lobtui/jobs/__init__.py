"""Starting, stopping and following detached workers."""
