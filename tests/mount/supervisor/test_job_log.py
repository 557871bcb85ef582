"""rankfs-run prints the diagnosis on the job's standard error, once for the whole job."""

import os
import re
import shlex
import shutil
from pathlib import Path

import pytest
from harness import RANKFS_CAT, RANKFS_RUN, Cat, run, run_files, wait_for
from host_files import ranks_with, traced_ranks
from mpi_jobs import MPICH, OPEN_MPI, descendants, site_of
from supervised_jobs import marked_site, setups
from verdicts import TIMEOUT_OPTION, told_verdicts

OFF = ["--print-diagnosis", "no"]


def command_for_more(log):
    (words,) = re.findall(r"^for more, run: rankfs-cat (.*)$", log, re.M)
    return [RANKFS_CAT, *shlex.split(words)]


@setups("calls_abort", "out_of_memory", "early_exit", "fatal_mpi_error", quick=["calls_abort"])
def test_a_crash_is_told_before_the_launcher_kills_the_rest(mpi, once, case, tmp_path):
    source = tmp_path / "the user's traces"
    result = mpi.run(source, 3, "mishaps", case, once=once, check=False)
    assert told_verdicts(result.stderr) == ["crashed"], result.stderr
    assert "\ncrashed: rank 2 " in result.stderr and "crashed" not in result.stdout
    assert run(*command_for_more(result.stderr)).stdout.startswith("crashed: rank 2 ")


@setups("all_crash")
def test_many_crashes_are_told_once(mpi, once, case, source):
    result = mpi.run(source, 6, "logged", case, once=once, check=False)
    assert told_verdicts(result.stderr) == ["crashed"], result.stderr
    assert site_of("logged.c", case) in result.stderr


@setups("all_receive")
def test_a_deadlock_is_told_while_it_lasts_and_not_again_at_the_time_limit(mpi, once, case, source):
    with mpi.start(source, 3, "logged", case, once=once, options=TIMEOUT_OPTION) as job:
        wait_for(lambda: "deadlock" in told_verdicts(job.output(1)))
        job.process.terminate()
        result = job.wait()
    assert told_verdicts(result.stderr).count("deadlock") == 1, result.stderr
    assert told_verdicts(result.stderr)[-1] == "deadlock"
    assert site_of("logged.c", case) in result.stderr


def test_a_deadlock_is_told_at_a_time_limit_that_comes_before_the_timeout(source):
    with MPICH.start(source, 3, "logged", "all_receive") as job:
        wait_for(lambda: traced_ranks(source) and Cat(source).text("diagnosis").startswith("dead"))
        assert job.output(1) == ""
        job.process.terminate()
        assert told_verdicts(job.wait().stderr) == ["deadlock"]


def test_an_error_that_comes_with_slurm_s_signal_is_not_told_as_a_crash(source, tmp_path, spawn):
    """The test claims the telling, so that the failing rank is held until the signal has come."""
    with MPICH.start(source, 2, "logged", "error_when_told_to", cwd=tmp_path) as job:
        wait_for(lambda: traced_ranks(source) and Cat(source).states() == ["running"] * 2)
        claim = run_files(source, "rankfs.run")[0].with_name("rankfs.ended")
        claim.touch()
        tracers = [pid for pid in descendants(job.process.pid) if Path(f"/proc/{pid}/comm").read_text() == "rankfs-run\n"]
        script = "touch go; until [ -e failed ]; do :; done; kill $*; sleep 60"
        spawn(shutil.copy("/bin/sh", tmp_path / "slurmstepd"), "-c", script, "-", *tracers, cwd=tmp_path)
        wait_for(lambda: ranks_with(source, "crash") == [1])
        (tmp_path / "failed").touch()
        wait_for(lambda: Cat(source).states() == ["dead"] * 2)
        claim.unlink()
        log = job.wait().stderr
    assert told_verdicts(log) == ["unknown"] and "SIGTERM from Slurm" in log, log
    assert Cat(source).json("diagnosis.json")["ended_by"] == "slurm"


def test_a_job_in_which_all_ranks_sleep_is_told_to_be_stuck(source):
    with MPICH.start(source, 2, "overdue", "all_sleep", options=TIMEOUT_OPTION) as job:
        wait_for(lambda: "for more" in job.output(1))
        assert told_verdicts(job.output(1)) == ["stuck"]
        assert marked_site("overdue.c", "all_sleep") in job.output(1)


def test_a_verdict_is_told_again_only_at_another_site(source, tmp_path):
    os.mkfifo(tmp_path / "steps")
    first, second = (site_of("logged.c", mark) for mark in ("first", "second"))
    arguments = source, 2, "logged", "three_times_at_two_lines"
    with (
        open(tmp_path / "steps", "r+b", buffering=0) as steps,
        MPICH.start(*arguments, options=TIMEOUT_OPTION, cwd=tmp_path) as job,
    ):
        wait_for(lambda: first in job.output(1))
        steps.write(b"1")
        (lease,) = run_files(source, "rankfs.lease")
        seen = set()  # by four renewals, the second wait has been diagnosed too
        wait_for(lambda: seen.add(lease.read_bytes()) or len(seen) > 3)
        steps.write(b"2")
        wait_for(lambda: second in job.output(1))
        steps.write(b"3")
        result = job.wait()
    assert (result.returncode, told_verdicts(result.stderr)) == (0, ["waiting", "waiting"])


def test_a_healthy_job_prints_nothing_and_nobody_reads_it(source):
    assert MPICH.run(source, 2, "scenarios", "none").stderr == ""
    assert [path.name for path in run_files(source, "rankfs.*")] == ["rankfs.run"]


def test_it_can_be_turned_off(source):
    result = MPICH.run(source, 3, "mishaps", "calls_abort", options=OFF, check=False)
    assert "rankfs" not in result.stderr and not told_verdicts(result.stderr)


def test_a_job_that_is_ended_still_says_so_with_it_turned_off(source):
    env = {"RANKFS_PRINT_DIAGNOSIS": "no", "RANKFS_ABORT_AFTER": "0.5"}
    result = MPICH.run(source, 2, "overdue", "one_sleeps", env=env, check=False)
    assert result.stderr == "rankfs-run: ending the job, as no rank has completed a call for 0.5 s\n"


def test_the_option_takes_only_yes_or_no(source):
    result = run(RANKFS_RUN, "-d", source, "--print-diagnosis", "never", "true", check=False)
    assert result.returncode == 2 and "--print-diagnosis never: it takes yes or no" in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "case, start", [("long_and_uneven", "straggler: rank 1 "), ("long_and_in_turn", "slow: "), ("long_and_even", None)]
)
def test_a_long_job_ends_with_three_lines_at_most_if_it_was_slow(source, case, start):
    log = OPEN_MPI.run(source, 2, "logged", case, timeout=120).stderr
    if start:
        assert log.startswith(start) and site_of("logged.c", "sleeps") in log and len(log.splitlines()) <= 3
        assert run(*command_for_more(log)).stdout.startswith(start)
    else:
        assert log == ""
