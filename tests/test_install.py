"""Installing: optional packages, and installations that cannot be written to."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import pytest

from lobtui import errors, resources

ROOT = Path(__file__).parents[1]


def test_messages_name_what_the_extras_require():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    del extras["test"], extras["dev"]
    assert extras == errors.EXTRAS


@pytest.mark.parametrize(
    ("pip", "uv", "expected"),
    [
        (True, True, "PYTHON -m pip install"),
        (False, True, "uv pip install --python PYTHON"),
        (False, False, "PYTHON -m ensurepip && PYTHON -m pip install"),
    ],
)
def test_the_command_for_an_extra_uses_an_installer_that_is_there(pip, uv, expected, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/my venv/python")
    monkeypatch.setattr(errors.importlib.util, "find_spec", lambda name: pip)
    monkeypatch.setattr(errors.shutil, "which", lambda name: uv)
    command = str(errors.missing_extra("It", "cluster")).partition("Run: ")[2]
    assert command == f"{expected.replace('PYTHON', shlex.quote(sys.executable))} '{errors.EXTRAS['cluster'][0]}'"


def test_no_command_asks_an_index_for_lobtui():
    paths = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("lobtui/**/*.py")]
    by_name = re.compile(r"""(pipx? install|uv add|uv tool install|uvx)( -\S+)* ["']?lobtui""")
    assert not [path for path in paths if by_name.search(path.read_text())]


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """An empty folder for temporary files, with no cache folder chosen by the environment."""
    (folder := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    for name in ("XDG_CACHE_HOME", "NUMBA_CACHE_DIR", "TRITON_CACHE_DIR", "TRITON_HOME"):
        monkeypatch.delenv(name, raising=False)
    return folder


def test_the_cache_folder_is_in_the_home_or_where_xdg_says(temporary, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", "relative")
    assert resources.cache_folder() == tmp_path / ".cache" / "lobtui"
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    assert resources.cache_folder() == tmp_path / "xdg" / "lobtui"
    resources.cache_folder().chmod(0o777)
    assert resources.cache_folder().parent == temporary


def test_without_a_home_the_cache_folder_is_never_one_that_others_could_fill(temporary, tmp_path, monkeypatch):
    monkeypatch.delenv("HOME", raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    first = resources.cache_folder()
    assert first.parent == temporary and resources.cache_folder() == first
    first.chmod(0o777)
    Path(f"{first}-link").symlink_to(tmp_path)
    planted = set(temporary.iterdir())
    second = resources.cache_folder()
    assert second not in planted
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    foreign = second.rename(temporary / f"lobtui-cache-{os.geteuid()}-planted")
    assert resources.cache_folder() != foreign


KERNEL = """
import os, {first}
import numpy as np
from lobtui.backtest import rules
rules.follow(np.zeros(1, np.int8), np.ones(1, bool), True)
print(os.environ["TRITON_CACHE_DIR"])
"""


def test_a_read_only_installation_with_no_writable_home_caches_its_kernels(temporary, tmp_path):
    site = tmp_path / "site"
    shutil.copytree(ROOT / "lobtui", site / "lobtui", ignore=shutil.ignore_patterns("__pycache__"))
    subprocess.run(["chmod", "-R", "a-w", site], check=True)
    # Root writes anywhere until it gives up this capability.
    bound = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.geteuid() == 0 else []
    environment = os.environ | {"HOME": str(site), "PYTHONPATH": str(site), "NUMBA_DEBUG_CACHE": "1"}
    for first, expected in (("lobtui", "data saved"), ("numba", "data loaded")):
        command = [*bound, sys.executable, "-c", KERNEL.format(first=first)]
        printed = subprocess.check_output(command, env=environment, text=True)
        (cache,) = temporary.glob("lobtui-cache-*")
        assert re.search(f"{expected} .*{cache.name}", printed) and printed.endswith(f"{cache / 'triton'}\n")
