"""Installs, from conda-forge, the programs that Debian lacks. They are kept for later runs."""

from pathlib import Path

from harness import ROOT, missing, run


def conda_environment(name, *packages):
    """The folder of the environment `name`. For a release of PyTorch, scripts/conda has the packages."""
    result = run(ROOT / "scripts/conda", name, *packages, check=False, timeout=1800)
    if result.returncode:
        missing(result.stderr[-400:])
    return Path(result.stdout.strip())
