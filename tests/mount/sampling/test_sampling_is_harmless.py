"""Sampling changes nothing in a job, leaves nothing behind, and leaves room for other profilers."""

import os
import re
import shutil
import signal
import time
from pathlib import Path

import pytest
from harness import run, wait_for
from mpi_jobs import MPICH, OPEN_MPI, descendants, is_gone
from sampled_jobs import await_place, await_samplers, each_way, files_on_host, finish, hotspots, start

briefly_and_for_long = pytest.mark.parametrize("seconds", [0, pytest.param(20, marks=pytest.mark.slow)])


@each_way
@briefly_and_for_long
def test_no_long_call_of_the_main_thread_is_cut_short(source, way, seconds):
    with start(source, "calls", way=way) as job:
        await_place(source, "kernel", samples=30)
        time.sleep(seconds)
        finish(job, source)


@pytest.mark.parametrize("way", ["perf", "no-perf"])
@briefly_and_for_long
def test_threads_children_and_libraries_may_come_and_go(source, way, seconds):
    with start(source, "churn", way=way) as job:
        (sampler,) = await_samplers(job)
        wait_for(lambda: hotspots(source)["samples"] > 100)
        time.sleep(seconds)
        assert len(os.listdir(f"/proc/{sampler}/fd")) < 50
        finish(job, source)


@pytest.mark.parametrize("mpi, once", [(MPICH, True), (OPEN_MPI, False)], ids=["mpich-once", "openmpi-each"])
def test_a_job_leaves_no_process_and_one_file_of_samples(source, mpi, once):
    with start(source, "nap", 3, mpi=mpi, once=once) as job:
        await_samplers(job, 3)
        family = descendants(job.process.pid)
        finish(job, source, 3)
        assert all(map(is_gone, family)) and not files_on_host()
    assert len(list(source.glob("*/*samples*"))) == 1


@pytest.mark.parametrize("number", [signal.SIGKILL, pytest.param(signal.SIGSTOP, marks=pytest.mark.slow)])
def test_a_job_ends_as_usual_whatever_befalls_its_sampler(source, number):
    with start(source, "compute", way="no-perf") as job:
        (sampler,) = await_samplers(job)
        await_place(source, "compute")
        os.kill(sampler, number)
        try:
            finish(job, source)
        finally:
            if number == signal.SIGSTOP and not is_gone(sampler):
                os.kill(sampler, signal.SIGCONT)
    wait_for(lambda: is_gone(sampler) and not files_on_host())


def test_a_sampler_ends_with_a_rankfs_run_that_is_killed(source):
    with start(source, "nap") as job:
        (sampler,) = await_samplers(job)
        await_place(source, "nap")
        os.kill(int(Path(f"/proc/{sampler}/stat").read_text().split()[3]), signal.SIGKILL)
        job.wait()
    wait_for(lambda: is_gone(sampler) and not files_on_host())


def test_a_run_that_is_deleted_does_not_come_back(source, tmp_path):
    with start(source, "nap") as job:
        await_place(source, "nap")
        (folder,) = source.iterdir()
        shutil.rmtree(folder.rename(tmp_path / "deleted"), ignore_errors=True)
        (tmp_path / "stop").touch()
        result = job.wait()
    assert (result.stdout, result.returncode) == ("0 faults\n", 0)
    assert not list(source.iterdir()) and not [path for path in files_on_host() if path.is_dir()]


def test_where_locked_memory_is_short_it_is_left_to_other_profilers(source):
    with start(source, "compute", front=["prlimit", "--memlock=65536"]) as job:
        (sampler,) = await_samplers(job)
        await_place(source, "compute")
        assert "perf_event" not in Path(f"/proc/{sampler}/maps").read_text()


@pytest.mark.parametrize("way", ["perf", pytest.param("no-perf", marks=pytest.mark.slow)])
def test_gprof_and_rankfs_both_find_the_function(source, tmp_path, way):
    with start(source, "compute", way=way, flags=["-pg"]) as job:
        await_place(source, "compute", samples=100)
        finish(job, source)
    (program,) = MPICH.compile("sampled", "-O2", "-pg")
    first = run("gprof", "-bp", program, cwd=tmp_path).stdout.partition(" name")[2].split("\n")[1].split()
    assert first[-1] == "compute" and float(first[0]) > 80


def test_perf_and_rankfs_both_find_the_function(source, tmp_path):
    if run("perf", "stat", "-e", "cpu-clock", "true", check=False).returncode:
        pytest.skip("perf events are forbidden here")
    with start(source, "compute", inner=["perf", "record", "-qNo", "perf.data", "-e", "cpu-clock:u", "--"]) as job:
        await_place(source, "compute", samples=100)
        finish(job, source)
    report = run("perf", "report", "--stdio", "-q", "--sort=symbol", cwd=tmp_path).stdout
    assert re.match(r"\s*\S+%\s+\[\.\] compute\b", report), report
