"""Installs, from conda-forge, the programs that Debian lacks. They are kept for later runs."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

import pytest

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "rankfs/conda"


def conda_environment(name, *packages):
    """The folder of the environment `name`. Skips the test, saying why, if it cannot be had."""
    prefix = CACHE / name
    finished = prefix / "rankfs-packages"
    wanted = " ".join(packages)
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if finished.exists() and finished.read_text() == wanted:
            return prefix
        if not shutil.which("micromamba"):
            pytest.skip(f"micromamba is not on PATH, to install {wanted}")
        command = ["micromamba", "create", "-qy", "-p", prefix, "--override-channels"]
        result = subprocess.run(
            [*command, "-c", "conda-forge", *packages], capture_output=True, text=True, timeout=900
        )
        if result.returncode:
            pytest.skip(f"micromamba could not install {wanted}: {result.stderr[-300:]}")
        finished.write_text(wanted)
    return prefix
