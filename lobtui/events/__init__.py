"""The log that a run or a sitting appends to, and the fold that turns it into state."""
