"""Rebuild the named archives of sample_data, or both. After `book`, run scripts/make_example.py, which reads it."""

import sys
import tempfile
from pathlib import Path

import py7zr

from lobtui.cli import invoke

COMMANDS = {
    "book": ["--symbols SIMA,SIMB --minutes 100"],
    "timed": [
        "--kind bars --symbols SIMAUSDT,SIMBUSDT",
        "--kind panel --reversal 0.03 --members --factors",
        "--kind series --interval 1d",
        "--kind series --interval 1h",
    ],
}

for name in sys.argv[1:] or COMMANDS:
    with tempfile.TemporaryDirectory() as folder:
        for options in COMMANDS[name]:
            invoke(["simulate", folder, *options.split()])
        with py7zr.SevenZipFile(Path(__file__).parents[1] / "sample_data" / f"{name}.7z", "w") as archive:
            for path in sorted(Path(folder).iterdir()):
                archive.write(path, path.name)
