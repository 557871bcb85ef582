"""A job that works untraced works traced, whatever it has and whatever happens to its files."""

import os
import resource
import shutil

import pytest
from harness import Cat, wait_for
from mpi_jobs import MPICH, each_mpi, sanitizer_environment
from ticks import read_ticks

no_sanitizer = pytest.mark.skipif(bool(sanitizer_environment()), reason="ASan needs more room")


@pytest.fixture
def unlimited_stack():
    soft, hard = resource.getrlimit(resource.RLIMIT_STACK)
    resource.setrlimit(resource.RLIMIT_STACK, (hard, hard))
    yield
    resource.setrlimit(resource.RLIMIT_STACK, (soft, hard))


@no_sanitizer
@each_mpi
def test_16_mib_of_thread_local_data(mpi, source):
    arguments, flags = ("corners", "one_message"), ["-DTHREAD_LOCAL"]
    assert mpi.run(source, 2, *arguments, flags=flags).stderr == ""
    assert Cat(source).states() == ["complete"] * 2


@no_sanitizer
def test_a_threadprivate_array_with_no_limit_on_the_stack(source, unlimited_stack):
    result = MPICH.run(source, 1, "thread_private", flags=["-fopenmp"])
    assert (result.stdout, result.stderr) == ("300000\n", "")
    assert Cat(source).states() == ["complete"]


@no_sanitizer
def test_tracing_adds_under_16_mb_of_address_space(source):
    def peak(traces):
        result = MPICH.run(traces, 2, "corners", "address_space")
        return max(int(line.split()[3]) for line in result.stdout.splitlines())

    assert peak(source) - peak(None) < 16_000


def address_space(pid):
    with open(f"/proc/{pid}/statm") as file:
        return int(file.read().split()[0]) * resource.getpagesize()


@no_sanitizer
@pytest.mark.parametrize("room", [0, 1, 4, 8, 16])
def test_a_job_near_its_limit_on_address_space_runs_traced_or_not(tracer, source, room):
    rank = tracer()
    rank.level()
    limit = address_space(rank.pid) + (room << 20)
    resource.prlimit(rank.pid, resource.RLIMIT_AS, (limit, limit))
    is_traced = rank.open(source, 0, 1) == 0
    rank.events(100_000)
    rank.close()
    assert rank.end_process(0) == 0
    assert is_traced or room < 16
    if is_traced:
        assert (Cat(source).ranks()[0]["events"], rank.warnings()) == (100_000, [])
    else:
        assert len(rank.warnings()) == 1 and "memory" in rank.warnings()[0]


@pytest.mark.parametrize("network", [False, True], ids=["local", "network"])
def test_a_job_goes_on_when_its_files_are_emptied(tracer, source, network):
    rank = tracer()
    if network:
        rank.fault("network")
    assert rank.open(source, 0, 1) == 0
    rank.flood(2, pause=1e-5)
    wait_for(lambda: Cat(source).ranks()[0]["events"])
    for path in source.glob("*/rank0.*"):
        os.truncate(path, 0)
    wait_for(rank.warnings)
    rank.stop()
    assert rank.sync() == 0
    rank.events(10)
    assert rank.close() == 0

    (warning,) = rank.warnings()
    (status,) = Cat(source).ranks()
    assert "have been emptied" in warning and "was emptied" in status["note"]
    assert status["state"] == "complete"
    assert read_ticks([*Cat(source).command, "rank0.jsonl"])[0].last == rank.returned(0) - 1


def test_a_job_is_told_when_its_source_is_deleted(tracer, source):
    rank = tracer(source)
    shutil.rmtree(source)
    (warning,) = wait_for(rank.warnings)
    assert "has been deleted; the job goes on" in warning
    rank.events(100_000)
    rank.close()
    assert rank.end_process(0) == 0 and rank.warnings() == [warning]
