"""Installs, from conda-forge, the programs that Debian lacks. They are kept for later runs."""

from pathlib import Path

from harness import ROOT, missing, run


def conda_environment(name, *packages):
    """The folder of the environment `name`. For a release of PyTorch, scripts/conda has the packages."""
    result = run(ROOT / "scripts/conda", name, *packages, check=False, timeout=1800)
    if result.returncode:
        missing(result.stderr[-400:])
    return Path(result.stdout.strip())


def conda_python(release):
    """The interpreter of a release such as "3.9", or "3.14t" for the free-threaded build."""
    package = f"python={release}"
    if release.endswith("t"):
        package = f"python={release[:-1]}=*_cp{release.replace('.', '')}"
    return conda_environment(f"python-{release}", package) / "bin/python"
