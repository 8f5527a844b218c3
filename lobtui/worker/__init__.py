"""The detached process behind a run or an import."""
