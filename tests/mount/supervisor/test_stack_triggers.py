"""When stacks are taken, and what is stored for the verdict `stuck`."""

import os
import re
import signal

from harness import RANKFS_CAT, Cat, run, run_files, wait_for
from host_files import ranks_with
from mpi_jobs import MPICH, descendants
from supervised_jobs import marked_site, setups, sites_in_stacks
from verdicts import TIMEOUT_OPTION, await_verdict


def await_line(view, rank, mark):
    wait_for(lambda: marked_site("overdue.c", mark) in sites_in_stacks(view, rank))


def check(source, *paths):
    return run(RANKFS_CAT, "--check", source, *paths, check=False)


@setups("one_sleeps")
def test_they_are_taken_of_a_rank_that_stalls_and_of_one_that_makes_no_call(mpi, once, case, source):
    view = Cat(source)
    with mpi.start(source, 2, "overdue", case, once=once, options=TIMEOUT_OPTION):
        await_line(view, 1, case)
        await_line(view, 0, "barrier")
        await_verdict(view, ("waiting", None, [1]), busy=[1])
        assert (check(source).returncode, check(source).stdout) == (3, "")
        assert check(source, "diagnosis").stdout.startswith("waiting: ")


def test_a_healthy_job_has_none_taken(source):
    MPICH.run(source, 2, "mishaps", "balanced")
    assert not ranks_with(source, "stacks")
    assert check(source).returncode == 0 and check(source, "absent").returncode == 1


def test_they_are_taken_again_when_a_rank_has_moved_on_without_a_call(source, tmp_path):
    view = Cat(source)
    with MPICH.start(source, 1, "overdue", "moves_on", options=TIMEOUT_OPTION, cwd=tmp_path):
        wait_for(lambda: any(site.startswith("scenario.h") for site in sites_in_stacks(view, 0)))
        (tmp_path / "go").touch()
        await_line(view, 0, "moves_on")


def test_a_dump_takes_them_with_no_timeout(source, mount):
    view = mount(source)
    with MPICH.start(source, 1, "overdue", "all_sleep", options=["-t", "0"]):
        wait_for(lambda: view.states() == ["running"] and len(view.events(0)) >= 2)
        assert not ranks_with(source, "stacks")
        view.write("control/dump", "all")
        await_line(view, 0, "all_sleep")


def test_they_are_taken_of_a_rank_that_is_stopped_and_cannot_ask(source):
    with MPICH.start(source, 2, "overdue", "one_stops", options=["-t", "1"]):
        await_line(Cat(source), 1, "one_stops")


def test_a_job_goes_on_while_its_rankfs_run_is_stopped(source, tmp_path):
    view = Cat(source)
    arguments = source, 3, "overdue", "two_work"
    with MPICH.start(*arguments, once=True, options=TIMEOUT_OPTION, cwd=tmp_path) as job:
        wait_for(lambda: descendants(job.process.pid))
        os.kill(job.process.pid, signal.SIGSTOP)
        wait_for(lambda: view.states() == ["running", "running", "stalled"])
        (tmp_path / "go").touch()
        wait_for(lambda: view.states() == ["complete"] * 3)
        os.kill(job.process.pid, signal.SIGCONT)
        result = job.wait()
    assert (result.returncode, result.stderr) == (0, "")


def test_old_ones_have_their_age_and_say_if_their_rank_has_moved_on(source, tmp_path):
    view = Cat(source)

    def ages():
        groups = view.json("stacks.json")["groups"]
        return {rank: (each["age"] > 3, each["out_of_date"]) for each in groups for rank in each["ranks"]}

    with MPICH.start(source, 3, "overdue", "two_work", options=["-t", "0"], cwd=tmp_path) as job:
        wait_for(lambda: view.states() == ["running"] * 3 and "MPI_Barrier" in view.text("rank2.jsonl"))
        with run_files(source, "control")[0].open("a") as control:
            control.write("dump all\n")
        wait_for(lambda: ages() == {0: (True, True), 1: (True, True), 2: (True, False)})
        text = view.text("stacks")
        assert re.search(r"^rank 2, on request, [\d.]+ s ago:$", text, re.M)
        assert re.search(r", on request, [\d.]+ s ago, and out of date:$", text, re.M)
        (tmp_path / "go").touch()
        assert job.wait().returncode == 0
    for page in "stacks", "export/report.html":
        assert re.search(r"on request, [\d.]+ s before the trace ends, and out of date", view.text(page))
