"""What the tests of crashes, stacks and hung jobs share."""

import shutil

import pytest
from harness import BUILD, site_matching
from mpi_jobs import MPICH, OPEN_MPI, SOURCES, sanitizer_environment

slow = pytest.mark.slow


def setups(*cases, quick=()):
    """Runs cases on both MPIs, with rankfs-run before each rank or `once` before the launcher.

    The `quick` cases run in all four ways. The others run in one, and in a second as slow tests.
    """
    ways = [(mpi, once) for mpi in (MPICH, OPEN_MPI) for once in (False, True)]
    return pytest.mark.parametrize(
        "mpi, once, case",
        [
            pytest.param(
                mpi,
                once,
                case,
                id=f"{mpi.name}-{'once' if once else 'each'}-{case}",
                marks=[] if case in quick or (mpi, once) == ways[0] else [slow],
            )
            for case in cases
            for mpi, once in ways
            if case in quick or (mpi, once) in (ways[0], ways[-1])
        ],
    )


def copy_of_build(folder, *names):
    """The command of a rankfs-run in `folder`, which has of the modules only those named."""
    program = "supervisor/rankfs-run"
    for name in [program, "rank/librankfs-preload.so", "rank/librankfs.so.1", *names]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(BUILD / "core" / name, folder / name)
    return [*sanitizer_environment(), folder / program]


def marked_site(program, mark):
    """The site of the line whose comment has the word `mark`."""
    return site_matching(SOURCES / program, rf"(//|/\*|#)( \S+)* {mark}( |$)")


def sites_in_stacks(view, rank):
    """The sites of all frames in a rank's latest stacks."""
    return {
        f"{frame['file'].rpartition('/')[2]}:{frame['line']}"
        for group in view.json("stacks.json")["groups"]
        if rank in group["ranks"]
        for thread in group["threads"]
        for frame in thread["frames"]
        if frame["file"]
    }
