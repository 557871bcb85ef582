"""Fixtures that give each test its own folders, and clean up on every exit path."""

import os
import signal
import subprocess

import pytest
from harness import Mount, missing
from tracer import tracer  # noqa: F401 (a fixture)


@pytest.fixture(autouse=True)
def own_environment(tmp_path_factory, monkeypatch):
    """Keeps a test from the machine's settings, spool folder and profiler lock."""
    home = tmp_path_factory.mktemp("home")
    (home / "rankfs.conf").write_text(f"[lock test]\npid_file = {home}/profiler.pid\n")
    for name in [name for name in os.environ if name.startswith("RANKFS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home))
    monkeypatch.setenv("RANKFS_SPOOL_DIR", str(home))


@pytest.fixture
def source(tmp_path):
    """An empty SOURCE."""
    path = tmp_path / "source"
    path.mkdir()
    return path


@pytest.fixture
def fuse():
    """For a test that needs a mount."""
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        missing("/dev/fuse cannot be opened")


@pytest.fixture
def mount(fuse, tmp_path):
    """mount(source, *options) gives a Mount."""
    mounts = []

    def make(source, *options):
        mounts.append(Mount(source, tmp_path / f"mount{len(mounts)}", *options))
        return mounts[-1]

    yield make
    for each in mounts:
        each.unmount()


@pytest.fixture
def spawn():
    """spawn(*command) starts a process group, which is killed when the test ends."""
    processes = []

    def start(*command, env=None, **options):
        words = [str(word) for word in command]
        environment = {**os.environ, **(env or {})}
        processes.append(subprocess.Popen(words, env=environment, start_new_session=True, **options))
        return processes[-1]

    yield start
    for process in processes:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait(timeout=30)
