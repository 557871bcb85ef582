"""The demo, with the programs of this build."""

import os
import re
import signal
import subprocess

import pytest
from harness import RANKFS, RANKFS_RUN, ROOT, TIMEOUT, run, wait_for
from mpi_jobs import descendants, is_gone, sanitizer_environment


@pytest.fixture
def demo(fuse, spawn, tmp_path):
    if sanitizer_environment():
        pytest.skip("the demo's job has no sanitizer's runtime")
    env = {
        "PATH": f"{RANKFS.parent}:{RANKFS_RUN.parent}:{os.environ['PATH']}",
        "TMPDIR": str(tmp_path),
    }
    return spawn(ROOT / "scripts/demo", env=env, stdout=subprocess.PIPE, text=True)


def assert_nothing_is_left(folder):
    assert not list(folder.iterdir())
    assert str(folder) not in run("findmnt", "--raw").stdout


def test_the_demo_explains_a_hang_and_a_slow_job(demo, tmp_path):
    output = demo.communicate(timeout=2 * TIMEOUT)[0]
    assert demo.returncode == 0
    assert re.search(r"\nrank 1 computes .* in rain at weather.c:2\d", output), output
    assert "recv source=2 tag=7 count=1 datatype=MPI_DOUBLE comm=world" in output
    assert "$ cat job/diagnosis\ndeadlock: tag mismatch between ranks 2 and 3\n" in output
    assert_nothing_is_left(tmp_path)


@pytest.mark.parametrize("how", ["interrupt", "terminate", "close its output"])
def test_the_demo_cleans_up_when_it_is_stopped(demo, tmp_path, how):
    assert "# Every rank is a file.\n" in demo.stdout
    started = descendants(demo.pid)
    if how == "interrupt":
        os.killpg(demo.pid, signal.SIGINT)
    elif how == "terminate":
        demo.terminate()
    else:
        demo.stdout.close()
    assert demo.wait(TIMEOUT) != 0
    wait_for(lambda: all(map(is_gone, started)))
    assert_nothing_is_left(tmp_path)
