"""`python -m benchmarks [NAME...]`. Each comparison runs in a process of its own."""

import importlib
import subprocess
import sys
from pathlib import Path

NAMES = [path.stem for path in sorted(Path(__file__).parent.glob("[a-z]*.py")) if "\ndef main(" in path.read_text()]

if __name__ == "__main__":
    asked = sys.argv[1:] or NAMES
    if not set(asked) <= set(NAMES):
        sys.exit(f"Choose from: {', '.join(NAMES)}")
    if len(asked) > 1:
        sys.exit(max(subprocess.call([sys.executable, "-m", "benchmarks", name]) for name in asked))
    module = importlib.import_module(f"benchmarks.{asked[0]}")
    print(f"\n## {asked[0]}: {module.__doc__.splitlines()[0]}", flush=True)
    module.main()
