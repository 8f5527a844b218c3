"""Rebuild sample_data/book.7z. Run scripts/make_example.py afterwards, since the example session reads it."""

import tempfile
from pathlib import Path

import py7zr

from lobtui.cli import invoke

TARGET = Path(__file__).parents[1] / "sample_data" / "book.7z"

with tempfile.TemporaryDirectory() as folder:
    invoke(["simulate", folder, "--symbols", "SIMA,SIMB", "--minutes", "100", "--seed", "0"])
    with py7zr.SevenZipFile(TARGET, "w") as archive:
        for path in sorted(Path(folder).iterdir()):
            archive.write(path, path.name)
