"""--abort-after ends a job that hangs, and no other."""

import os
import signal
import time

import pytest
from harness import PROGRAMS, RANKFS_RUN, TIMEOUT, Cat, wait_for
from mpi_jobs import MPICH, Job, descendants, is_gone
from supervised_jobs import marked_site, setups
from verdicts import TIMEOUT_OPTION, verdict

LIMIT = ["--abort-after", "1"]
NO_CALL = "rankfs-run: ending the job, as no rank has completed a call for 1 s"
DEADLOCK = "rankfs-run: ending the job, as a deadlock has lasted for 1 s"

HANGS = {  # the job's size, the announcement, and the verdict
    "one_sleeps": (2, NO_CALL, ("waiting", None, [1])),
    "all_sleep": (2, NO_CALL, ("stuck", None, [0, 1])),
    "one_stops": (2, NO_CALL, ("waiting", None, [1])),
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
    for rank in set(range(size)) - ({1} if case == "one_stops" else set()):
        assert "requested" in view.text(f"dumps/rank{rank}.txt")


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
    (run,) = [path.parent for path in source.glob("*/control")]
    (run / "rankfs.lease").write_bytes(b"another host's..")
    (run / "control").write_text("abort_after 1\n")
    assert process.wait(TIMEOUT) == 124


@pytest.mark.slow
def test_a_rank_that_ignores_sigterm_is_killed(source):
    arguments = source, 2, "overdue", "ignores_termination"
    assert MPICH.run(*arguments, once=True, options=LIMIT, check=False).returncode == 124
    assert all(is_gone(rank["pid"]) for rank in Cat(source).ranks())


def test_it_can_be_set_on_a_job_that_already_hangs(source, mount):
    view = mount(source)
    with MPICH.start(source, 2, "overdue", "one_sleeps", once=True, options=TIMEOUT_OPTION) as job:
        wait_for(lambda: view.states() == ["stalled", "running"])
        view.write("control/abort_after", 1)
        result = job.wait()
    assert (result.returncode, announcements(result.stderr)) == (124, [NO_CALL])


def test_a_job_is_not_ended_while_some_ranks_work_nor_for_a_suspension(source, tmp_path):
    environment = {"RANKFS_ABORT_AFTER": "2"}
    with MPICH.start(source, 3, "overdue", "two_work", env=environment, cwd=tmp_path) as job:
        wait_for(lambda: list(source.glob("*/rankfs.lease")))  # rank 2 is overdue
        pids = descendants(job.process.pid)
        for number, seconds in [(signal.SIGSTOP, 2.5), (signal.SIGCONT, 2.5)]:
            for pid in pids:
                if not is_gone(pid):
                    os.kill(pid, number)
            time.sleep(seconds)
        (tmp_path / "go").touch()
        result = job.wait()
    assert (result.returncode, result.stderr) == (0, "")
    assert [path.name for path in source.glob("*/*.dumps")] == ["rank2.dumps"]


def test_a_job_is_not_ended_if_an_untraced_rank_may_be_working(source, tmp_path):
    MPICH.require()
    program = [*MPICH.compile("overdue"), "two_work"]
    traced = [RANKFS_RUN, "-d", source, *LIMIT, *program]
    with Job([*MPICH.launcher, "-np", 2, *program, ":", "-np", 1, *traced], {}, tmp_path) as job:
        wait_for(lambda: "some of its ranks have no trace" in job.output(1))
        (tmp_path / "go").touch()
        assert job.wait().returncode == 0
