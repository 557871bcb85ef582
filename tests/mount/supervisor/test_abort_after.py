"""--abort-after ends a job that hangs, and no other."""

import os
import re
import signal
import time

import pytest
from harness import PROGRAMS, RANKFS_CAT, RANKFS_RUN, TIMEOUT, Cat, run, run_files, wait_for
from host_files import ranks_with
from mpi_jobs import MPICH, Job, descendants, is_gone
from supervised_jobs import marked_site, setups
from verdicts import TIMEOUT_OPTION, told_verdicts, verdict

LIMIT = ["--abort-after", "1"]
NO_CALL = "rankfs-run: ending the job, as no rank has completed a call for 1 s"
DEADLOCK = "rankfs-run: ending the job, as a deadlock has lasted for 1 s"
BUSY = "rankfs-run: ending the job, as no rank has completed a call for 3 s, the limit of --abort-busy-after"
BUSY_LIMIT = {"RANKFS_ABORT_BUSY_AFTER": "3"}

HANGS = {  # the job's size, the announcement, and the verdict
    "one_sleeps": (2, NO_CALL, ("waiting", None, [1])),
    "all_sleep": (2, NO_CALL, ("stuck", None, [0, 1])),
    "one_stops": (2, NO_CALL, ("waiting", None, [1])),
    "one_polls": (2, NO_CALL, ("waiting", None, [1])),
    "one_stops_and_one_sleeps": (2, NO_CALL, ("stuck", None, [0, 1])),
    "two_deadlock_and_two_work": (4, DEADLOCK, ("deadlock", "cycle", [2, 3])),
}


def announcements(stderr):
    return [line for line in stderr.splitlines() if line.startswith("rankfs")]


@setups(*HANGS, quick=["one_sleeps"])
def test_a_hung_job_ends_with_its_diagnosis_and_keeps_its_verdict(mpi, once, case, source):
    size, announcement, expected = HANGS[case]
    options = {"once": once, "options": [*TIMEOUT_OPTION, *LIMIT], "cwd": source.parent}
    result = mpi.run(source, size, "overdue", case, check=False, **options)
    assert announcements(result.stderr) == [announcement]
    assert result.stderr.count(f"{announcement}\n{expected[0]}: ") == 1
    assert result.returncode == 124 if once else result.returncode != 0
    if size == 2:
        assert marked_site("overdue.c", case) in result.stderr

    view = Cat(source)
    assert all(is_gone(rank["pid"]) for rank in view.ranks()) or not once
    assert verdict(view) == expected, view.text("diagnosis")
    assert "\nthe job was ended by --abort-after, as " in view.text("diagnosis")
    assert view.json("diagnosis.json")["ended_by"] == "abort-after"
    for rank in set(range(size)) - ({1} if case.startswith("one_stops") else set()):
        assert "requested" in view.text(f"dumps/rank{rank}.txt")


BUSY_JOBS = {
    "all_compute": ("stuck", None, [0, 1]),
    "one_computes": ("waiting", None, [0]),
    "a_child_computes": ("waiting", None, [0]),
    "threads_compute_beside_a_wait": ("waiting", None, [0]),
    "one_computes_between_polls": ("waiting", None, [1]),
}


@setups(*BUSY_JOBS)
def test_a_job_that_computes_is_ended_only_by_the_longer_limit(mpi, once, case, source):
    options = {"once": once, "options": LIMIT, "env": BUSY_LIMIT, "cwd": source.parent}
    result = mpi.run(source, 2, "overdue", case, check=False, **options)
    assert announcements(result.stderr) == [BUSY]
    assert f"{BUSY}\n{BUSY_JOBS[case][0]}: " in result.stderr

    text = Cat(source).text("diagnosis")
    assert verdict(Cat(source)) == BUSY_JOBS[case], text
    assert "\nthe job was ended by --abort-busy-after, as no rank had completed a call for 3.0 s\n" in text
    assert Cat(source).json("diagnosis.json")["ended_by"] == "abort-busy-after"
    assert run(RANKFS_CAT, "--check", source, check=False).returncode == 3
    if case in ("all_compute", "one_computes"):
        assert marked_site("overdue.c", "evaluate") in text


def test_a_job_whose_child_computes_is_ok_and_goes_on_to_its_end(source, tmp_path):
    options = ["--abort-after", "0.5", "--abort-busy-after", "0"]
    with MPICH.start(source, 1, "overdue", "a_child_computes", options=options, cwd=tmp_path) as job:
        pattern = r"ok: no rank has made a call for ([3-9]|\d\d)\b"
        wait_for(lambda: re.match(pattern, Cat(source).text("diagnosis")))
        (tmp_path / "go").touch()
        result = job.wait()
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("option, limit", [("--abort-after", "0.2"), ("--abort-busy-after", "2")])
def test_the_longer_limit_is_by_default_ten_times_the_other_and_works_alone(source, option, limit):
    arguments = source, 1, "overdue", "all_compute"
    result = MPICH.run(*arguments, options=[option, limit], cwd=source.parent, check=False)
    assert announcements(result.stderr) == [BUSY.replace("3 s", "2 s")]


def test_the_spinning_of_mpi_s_own_thread_is_no_computing(source):
    options = {"options": LIMIT, "env": {"MPIR_CVAR_ASYNC_PROGRESS": "1", **BUSY_LIMIT}}
    result = MPICH.run(source, 1, "overdue", "all_sleep", check=False, **options)
    assert announcements(result.stderr) == [NO_CALL]
    assert verdict(Cat(source)) == ("stuck", None, [0])


def test_a_rank_s_child_does_not_outlive_the_ending_to_hold_up_the_launcher(source):
    result = MPICH.run(source, 1, "overdue", "a_child_sleeps", options=LIMIT, check=False, timeout=30)
    assert result.returncode != 0 and announcements(result.stderr) == [NO_CALL]


def test_a_job_that_answers_its_ending_by_finishing_keeps_its_verdict(source):
    MPICH.run(source, 2, "overdue", "finishes_when_told", options=LIMIT, check=False)
    assert Cat(source).states() == ["complete"] * 2
    assert verdict(Cat(source)) == ("waiting", None, [1])
    assert marked_site("overdue.c", "finishes_when_told") in Cat(source).text("diagnosis")


def test_the_longer_limit_can_be_set_on_a_job_that_is_being_spared(source, mount):
    view = mount(source)
    view.write("control/abort_busy_after", 0)
    arguments = source, 1, "overdue", "all_compute"
    with MPICH.start(*arguments, once=True, options=LIMIT, cwd=source.parent) as job:
        wait_for(lambda: run_files(source, "rankfs.lease"))
        assert view.text("control/abort_busy_after") == "0\n"
        view.write("control/abort_busy_after", 3)
        result = job.wait()
    assert (result.returncode, announcements(result.stderr)) == (124, [BUSY])


def test_the_limit_may_be_shorter_than_the_progress_timeout(source):
    result = MPICH.run(source, 2, "overdue", "one_sleeps", once=True, options=LIMIT, check=False)
    assert result.returncode == 124 and f"{NO_CALL}\nwaiting: " in result.stderr
    assert verdict(Cat(source)) == ("waiting", None, [1])


def start_ranks(spawn, source, tmp_path, ranks, size, *options):
    """Each under a rankfs-run of its own, and with no launcher to kill the rest."""
    with (tmp_path / "log").open("a") as log:
        return [
            spawn(
                *[RANKFS_RUN, "-d", source, *options, PROGRAMS / "handlers", "waits"],
                env={"RANK": str(rank), "WORLD_SIZE": str(size), "MASTER_PORT": "1"},
                stderr=log,
            )
            for rank in ranks
        ]


def test_every_rankfs_run_exits_124_and_one_prints(source, spawn, tmp_path):
    processes = start_ranks(spawn, source, tmp_path, range(8), 8, *LIMIT)
    wait_for(lambda: Cat(source).states() == ["running"] * 8 or processes[0].poll())
    assert [process.wait(TIMEOUT) for process in processes] == [124] * 8
    assert announcements((tmp_path / "log").read_text()) == [NO_CALL]


@pytest.mark.slow
def test_a_lease_whose_holder_is_lost_is_taken_over(source, spawn, tmp_path):
    (process,) = start_ranks(spawn, source, tmp_path, [0], 1)
    wait_for(lambda: Cat(source).states() == ["running"])
    (folder,) = [path.parent for path in run_files(source, "control")]
    (folder / "rankfs.lease").write_bytes(b"another host's..")
    (folder / "control").write_text("abort_after 1\n")
    assert process.wait(TIMEOUT) == 124


@pytest.mark.slow
def test_a_rank_that_ignores_sigterm_is_killed(source):
    arguments = source, 2, "overdue", "ignores_termination"
    assert MPICH.run(*arguments, once=True, options=LIMIT, check=False).returncode == 124
    assert all(is_gone(rank["pid"]) for rank in Cat(source).ranks())


def test_it_can_be_set_on_a_job_that_already_hangs(source, mount):
    view = mount(source)
    with MPICH.start(source, 2, "overdue", "one_sleeps", once=True, options=TIMEOUT_OPTION) as job:
        wait_for(lambda: told_verdicts(job.output(1)))
        view.write("control/abort_after", 1)
        result = job.wait()
    assert (result.returncode, announcements(result.stderr)[1:]) == (124, [NO_CALL])
    assert told_verdicts(result.stderr) == ["waiting"]


def test_a_job_is_not_ended_while_some_ranks_work_nor_for_a_suspension(source, tmp_path):
    environment = {"RANKFS_ABORT_AFTER": "2", "RANKFS_PRINT_DIAGNOSIS": "no"}
    with MPICH.start(source, 3, "overdue", "two_work", env=environment, cwd=tmp_path) as job:
        wait_for(lambda: run_files(source, "rankfs.lease"))  # rank 2 is overdue
        pids = descendants(job.process.pid)
        for number, seconds in [(signal.SIGSTOP, 2.5), (signal.SIGCONT, 2.5)]:
            for pid in pids:
                if not is_gone(pid):
                    os.kill(pid, number)
            time.sleep(seconds)
        (tmp_path / "go").touch()
        result = job.wait()
    assert (result.returncode, result.stderr) == (0, "")
    assert ranks_with(source, "dumps") == [2]


def test_a_job_that_was_overdue_a_few_seconds_before_is_watched_again(source):
    with MPICH.start(source, 2, "overdue", "one_sleeps", once=True, options=TIMEOUT_OPTION) as job:
        wait_for(lambda: told_verdicts(job.output(1)))
        pids = [rank["pid"] for rank in Cat(source).ranks()]
        for number, seconds in [(signal.SIGSTOP, 3), (signal.SIGCONT, 0)]:
            for pid in pids:
                os.kill(pid, number)
            time.sleep(seconds)
        run(RANKFS_CAT, "--set", "abort_after=1", source)
        assert job.wait(20).returncode == 124


def test_a_job_is_not_ended_if_an_untraced_rank_may_be_working(source, tmp_path):
    MPICH.require()
    program = [*MPICH.compile("overdue"), "two_work"]
    traced = [RANKFS_RUN, "-d", source, *LIMIT, *program]
    with Job([*MPICH.launcher, "-np", 2, *program, ":", "-np", 1, *traced], {}, tmp_path) as job:
        wait_for(lambda: "some of its ranks have no trace" in job.output(1))
        (tmp_path / "go").touch()
        assert job.wait().returncode == 0
