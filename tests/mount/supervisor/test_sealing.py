"""A job's ranks are sealed as it ends, even where rankfs-run is killed along with them."""

import os
import select
import signal
import subprocess
from pathlib import Path

import pytest
from harness import PROGRAMS, RANKFS_RUN, TIMEOUT, Cat, wait_for
from host_files import ranks_with
from mpi_jobs import descendants, descendants_named, each_mpi, is_gone
from verdicts import verdict


def spools():
    return list(Path(os.environ["RANKFS_SPOOL_DIR"]).glob("rankfs-*"))


def find_backup(process):
    return next(iter(descendants_named(process.pid, "rankfs-backup")), None)


@each_mpi
@pytest.mark.parametrize("record", ["all", "recent"])
def test_the_ranks_that_a_launcher_kills_after_a_crash_are_sealed(mpi, record, source, tmp_path):
    options = {"options": ["--record", record], "check": False, "cwd": tmp_path}
    assert mpi.run(source, 3, "mishaps", "segmentation_fault", **options).returncode
    view = Cat(source.rename(tmp_path / "moved"))
    wait_for(lambda: not spools(), timeout=10)
    assert verdict(view) == ("crashed", None, [2])
    for rank in range(3):
        assert [each["name"] for each in view.events(rank)][:2] == ["MPI_Init_thread"] * 2


def test_what_outlives_a_kill_of_the_group_holds_no_pipe_and_ends_once_it_has_sealed(source, spawn):
    reader, writer = os.pipe()
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "pass_fds": [writer]}
    process = spawn(RANKFS_RUN, "-d", source, PROGRAMS / "handlers", "waits", **options)
    os.close(writer)
    backup = wait_for(lambda: find_backup(process), timeout=10)
    wait_for(lambda: os.readlink(f"/proc/{backup}/cwd") == "/")
    os.kill(backup, signal.SIGSTOP)
    try:
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate(timeout=TIMEOUT)
        wait_for(lambda: select.select([reader], [], [], 0)[0])
        assert spools()
    finally:
        os.close(reader)
        os.kill(backup, signal.SIGCONT)
    wait_for(lambda: is_gone(backup))
    assert not spools() and Cat(source).states() == ["dead"]


def test_a_rank_that_outlives_its_killed_rankfs_run_is_sealed_when_it_dies(source, spawn):
    process = spawn(RANKFS_RUN, "-d", source, "-t", "0.1", "sh", "-c", f"{PROGRAMS}/handlers waits; :")
    wait_for(lambda: 0 in ranks_with(source, "stacks"))  # so rankfs-run has heard of it
    family, (rank,) = descendants(process.pid), Cat(source).ranks()
    try:
        process.kill()
        process.wait(TIMEOUT)
        assert Cat(source).states() == ["running"]
    finally:
        os.kill(rank["pid"], signal.SIGKILL)
    wait_for(lambda: all(map(is_gone, family)))
    assert not spools()


def test_nothing_outlives_a_rankfs_run_that_ends_by_itself(source, spawn):
    process = spawn(RANKFS_RUN, "-d", source, "-t", "0.1", PROGRAMS / "handlers", "waits")
    wait_for(lambda: 0 in ranks_with(source, "stacks"))
    backup = wait_for(lambda: find_backup(process), timeout=10)
    process.terminate()
    process.wait(TIMEOUT)
    assert not spools() and is_gone(backup)
