"""Runs the cases of sampled.c, each way that running threads are sampled."""

import os
from pathlib import Path

import pytest
from harness import Cat, wait_for
from mpi_jobs import MPICH, Job, descendants_named, site_of, traced
from stack_takers import WRAPPERS

each_way = pytest.mark.parametrize("way", WRAPPERS)


def start(source, case, size=1, way="perf", front=(), inner=(), options=(), flags=(), mpi=MPICH, once=False):
    """It runs in the folder above `source`. `front` goes before all, and `inner` before the program."""
    mpi.require()
    launcher, tracer = [*mpi.launcher, "-np", size], traced(source, *options)
    middle = [*tracer, *launcher] if once else [*launcher, *tracer]
    command = [*front, *WRAPPERS[way], *middle, *inner, *mpi.compile("sampled", "-O2", *flags), case]
    return Job(command, mpi.environment, source.parent)


def finish(job, source, size=1):
    """Ends it in good order, and checks that it says what it would untraced."""
    (source.parent / "stop").touch()
    result = job.wait()
    assert (result.stdout, result.stderr, result.returncode) == ("0 faults\n" * size, "", 0), result


def hotspots(source):
    return Cat(source).json("hotspots.json")


def places_at(source, mark):
    return [place for place in hotspots(source)["places"] if place["site"] == site_of("sampled.c", mark)]


def await_place(source, mark, samples=10):
    """The costliest row of the line with that comment, once it has so many samples."""
    found = wait_for(lambda: [each for each in places_at(source, mark) if each["samples"] >= samples], 60)
    return found[0]


def await_samplers(job, count=1):
    def samplers():
        found = descendants_named(job.process.pid, "rankfs-sampler")
        return len(found) == count and found

    return wait_for(samplers)


def files_on_host():
    return list(Path(os.environ["RANKFS_SPOOL_DIR"]).glob("rankfs-*"))
