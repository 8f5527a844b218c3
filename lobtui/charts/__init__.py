"""Charts and tables as Rich renderables, so that the screens, the command line and reports draw the same picture."""
