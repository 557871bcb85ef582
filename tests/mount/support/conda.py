"""Installs, from conda-forge, the programs that Debian lacks. They are kept for later runs."""

import os
from pathlib import Path

import pytest
from harness import ROOT, run

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "rankfs/conda"


def conda_environment(name, *packages):
    """The folder of the environment `name`. Skips the test, saying why, if it cannot be had."""
    result = run(ROOT / "scripts/conda", name, *packages, check=False, timeout=1800)
    if result.returncode:
        pytest.skip(result.stderr[-400:])
    return Path(result.stdout.strip())
