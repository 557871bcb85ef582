"""Samples cover threads, children and system calls, wherever perf events stand, and outlast a kill."""

import os
import re
import signal
import time

import pytest
import pytorch_jobs
from harness import RANKFS, Cat, run, run_files, wait_for
from mpi_jobs import OPEN_MPI, Job
from sampled_jobs import await_place, each_way, files_on_host, finish, hotspots, places_at, start
from stack_takers import WRAPPERS


def row(place):
    return place["who"], place["state"], place["function"]


@each_way
def test_a_thread_that_works_is_sampled_and_one_that_idles_is_left_out(source, way):
    with start(source, "threads", way=way):
        assert row(await_place(source, "work")) == ("threads", "running", "work")
        assert row(await_place(source, "join")) == ("main", "blocked", "join_thread")
    assert not places_at(source, "idle")


def test_a_child_is_sampled_beside_its_rank(source):
    with start(source, "child", mpi=OPEN_MPI, once=True):
        assert row(await_place(source, "child")) == ("children", "running", "be_child")
        assert row(await_place(source, "nap")) == ("main", "blocked", "main")


@pytest.mark.parametrize("way", ["perf", pytest.param("no-perf", marks=pytest.mark.slow)])
def test_a_data_loader_s_worker_is_sampled_at_its_line(source, way):
    line = pytorch_jobs.marked_line("loading.py", "decode")
    words = [pytorch_jobs.SCRIPTS / "spawn.py", "fork", 1, pytorch_jobs.SCRIPTS / "loading.py"]
    command = [*WRAPPERS[way], *pytorch_jobs.python_command(source, options=()), *words]
    with Job(command, pytorch_jobs.ENVIRONMENT, None):
        pytorch_jobs.await_trace(source)
        places = wait_for(lambda: [each for each in hotspots(source)["places"] if (each["site"], each["state"]) == (line, "running")], 60)
    assert {row(place) for place in places} == {("children", "running", "__getitem__")}


def test_a_blocked_rank_is_sampled_with_its_file(source, tmp_path):
    os.mkfifo(tmp_path / "input")
    with start(source, "read"), open(tmp_path / "input", "wb"):
        place = await_place(source, "read")
    assert (place["state"], place["doing"]) == ("blocked", f'read("{tmp_path}/input")')


def test_a_stopped_rank_is_sampled_as_that(source):
    with start(source, "compute"):
        await_place(source, "compute")
        os.kill(Cat(source).ranks()[0]["pid"], signal.SIGSTOP)
        wait_for(lambda: "stopped" in [place["state"] for place in hotspots(source)["places"]])


@pytest.mark.parametrize("way", ["perf", "no-perf"])
def test_time_with_no_processor_inside_a_call_does_not_go_to_the_code_after_it(source, way):
    """Both ranks have one processor, so rank 0 loses it in its call, and regains it to leave."""
    front = ["taskset", "-c", max(os.sched_getaffinity(0))]
    with start(source, "waiting", 2, way, front) as job:
        await_place(source, "compute", samples=100)
        finish(job, source, 2)
    rank = Cat(source).json("profile.json")["ranks"][0]
    assert sum(place["seconds"] for place in places_at(source, "briefly")) < 0.1 * rank["seconds"]


def test_a_rank_that_may_not_be_read_has_its_resources_and_stretches(source):
    front = ["setpriv", "--bounding-set=-sys_ptrace,-perfmon,-sys_admin"] if os.geteuid() == 0 else []
    with start(source, "undumpable", front=front) as job:
        wait_for(lambda: "not dumpable" in Cat(source).text("hotspots"))
        finish(job, source)
    assert "from MPI_Allreduce" in hotspots(source)["places"][0]["doing"]
    assert Cat(source).json("resources.json")["ranks"][0]["memory"] > 1 << 20


def test_level_0_takes_no_samples_until_the_level_is_raised(source):
    with start(source, "nap", options=["-l", "0"]):
        wait_for(lambda: Cat(source).json("resources.json")["ranks"])
        assert hotspots(source)["samples"] == 0
        (control,) = run_files(source, "control")
        with control.open("a") as file:
            file.write("trace_level 1\n")
        await_place(source, "nap")


@pytest.mark.parametrize("seconds", [0, pytest.param(45, marks=pytest.mark.slow)])
def test_a_kill_of_every_process_loses_only_the_last_seconds(source, seconds):
    with start(source, "nap", 2):
        wait_for(lambda: len(Cat(source).json("resources.json")["ranks"]) == 2)
        await_place(source, "nap")
        began = time.monotonic()
        time.sleep(seconds)
        lived = time.monotonic() - began
    before = await_place(source, "nap")
    assert before["min"]["seconds"] > lived * 0.95 - 4 and files_on_host()
    run(RANKFS, "--seal", source)
    assert await_place(source, "nap")["samples"] >= before["samples"] and not files_on_host()


@pytest.mark.parametrize("once, size", [(False, 2), (True, 1)], ids=["each", "once"])
def test_a_rank_that_sigkill_ended_is_told_with_its_last_memory(source, once, size):
    with start(source, "nap", size, once=once) as job:
        await_place(source, "nap")
        pid = Cat(source).ranks()[-1]["pid"]
        with open(f"/proc/{pid}/statm") as pages:
            memory = int(pages.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        os.kill(pid, signal.SIGKILL)
        job.wait()
    pattern = rf"rank {size - 1} last had (\S+) MB of memory"
    told = wait_for(lambda: re.search(pattern, Cat(source).text("diagnosis")))
    assert float(told[1]) == pytest.approx(memory / 1e6, rel=0.2)


def test_damaged_samples_leave_the_rest_readable(source):
    with start(source, "nap") as job:
        await_place(source, "nap")
        finish(job, source)
    (file,) = run_files(source, "*.samples")
    whole = file.read_bytes()
    for size in [0, 30, 64, 100, len(whole) // 2, len(whole) - 1]:
        for damaged in whole[:size], whole[:size] + bytes([whole[size] ^ 1]) + whole[size + 1 :]:
            file.write_bytes(damaged)
            assert Cat(source).text("diagnosis").startswith("ok") and hotspots(source)["places"]
            Cat(source).text("export/hotspots.folded")
