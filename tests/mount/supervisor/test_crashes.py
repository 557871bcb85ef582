"""When one rank dies and the launcher kills the rest, the diagnosis names the first."""

import os
import signal

import pytest
from harness import Cat, wait_for
from mpi_jobs import each_mpi
from verdicts import TIMEOUT_OPTION, await_verdict, verdict


def await_deaths(view):
    wait_for(lambda: view.states() == ["dead"] * 3)


def crash(mpi, source, name):
    assert mpi.run(source, 3, "mishaps", name, check=False, cwd=source.parent).returncode != 0
    await_deaths(Cat(source))
    return Cat(source)


@each_mpi
@pytest.mark.parametrize(
    "name, manner",
    [
        ("segmentation_fault", "died of SIGSEGV"),
        ("failed_assertion", "died of SIGABRT"),
        ("out_of_memory", "was killed by SIGKILL"),
        ("early_exit", "exited with status 3 without MPI_Finalize"),
        ("calls_abort", "called MPI_Abort"),
    ],
)
def test_the_first_to_die_is_named(mpi, source, name, manner):
    view = crash(mpi, source, name)
    assert verdict(view) == ("crashed", None, [2]), view.text("diagnosis")
    assert view.text("diagnosis").startswith(f"crashed: rank 2 on {os.uname().nodename} {manner}")


@each_mpi
def test_an_error_that_mpi_finds_fatal_is_never_blamed_on_another_rank(mpi, source):
    view = crash(mpi, source, "fatal_mpi_error")
    if verdict(view) != ("crashed", None, [2]):
        assert verdict(view) in [("unknown", None, []), ("waiting", None, [2])]
        assert "the files do not show which was first" in view.text("diagnosis")


@each_mpi
def test_a_crash_of_the_rank_that_others_wait_for_is_the_news(mpi, source):
    view = Cat(source)
    arguments = source, 3, "mishaps", "crash_after_a_stall"
    with mpi.start(*arguments, options=TIMEOUT_OPTION, cwd=source.parent) as job:
        await_verdict(view, ("waiting", None, [2]), busy=[2])
        (source.parent / "go").touch()
        job.wait()
    assert verdict(view) == ("crashed", None, [2]), view.text("diagnosis")


@each_mpi
@pytest.mark.parametrize("victim", ["launcher", "waiter", "suspect"])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=lambda each: each.name)
def test_a_stall_keeps_its_verdict_however_the_job_is_ended(mpi, source, victim, number):
    view, expected = Cat(source), ("waiting", None, [2])
    arguments = source, 3, "mishaps", "crash_after_a_stall"
    with mpi.start(*arguments, options=TIMEOUT_OPTION, cwd=source.parent) as job:
        await_verdict(view, expected, busy=[2])
        ranks = view.ranks()
        pids = {"launcher": job.process.pid, "waiter": ranks[0]["pid"], "suspect": ranks[2]["pid"]}
        os.kill(pids[victim], number)
        await_deaths(view)
    assert verdict(view) == expected, view.text("diagnosis")
