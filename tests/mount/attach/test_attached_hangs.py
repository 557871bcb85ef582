"""What rankfs-run --attach says of MPI jobs that were started without rankfs, and that they go on."""

import os
import signal
import subprocess
import time

import pytest
from attaching import attach, site, sleeps_of, untraced
from harness import PROGRAMS, RANKFS_CAT, RANKFS_RUN, Cat, run, wait_for
from host_files import traced_ranks
from mpi_jobs import MPICH, OPEN_MPI, each_mpi

WITHOUT_PERF = [PROGRAMS / "without_perf"]
slow = pytest.mark.slow


def test_a_blocked_rank_is_named_with_its_line_and_the_job_goes_on(source, tmp_path, mount):
    with untraced(OPEN_MPI, tmp_path, "fifo", size=3) as job:
        found = attach(source, job.process.pid)
        os.close(os.open(tmp_path / "input.fifo", os.O_WRONLY))
        assert job.wait().returncode == 0
    assert found.answer == (3, "waiting", [1])
    assert f'rank 1 is blocked in open("input.fifo") at {site("fifo")} in read_input' in found.text
    assert f"ranks 0 and 2 wait in MPI_Barrier at {site('barrier')}" in found.text
    assert run(RANKFS_CAT, "--check", source, check=False).returncode == 3

    view = mount(source)
    diagnosis = view.json("diagnosis.json")
    assert [(place["rank"], place["site"]) for place in diagnosis["places"]] == [(1, site("fifo"))]
    assert [(wait["rank"], wait["call"]) for wait in diagnosis["waits"]] == [
        (0, "MPI_Barrier"),
        (2, "MPI_Barrier"),
    ]
    assert [group["ranks"] for group in view.json("stacks.json")["groups"]] == [[1], [0, 2]]
    assert view.json("hotspots.json")["places"][0]["site"] == site("fifo")
    assert [rank["rank"] for rank in view.json("resources.json")["ranks"] if rank["memory"]] == [0, 1, 2]
    assert view.states() == ["complete"] * 3
    (row,) = view.json("runs.json")["runs"]
    assert row["run"].startswith("attach-mpi-") and row["command"].endswith("untraced fifo")
    run("find", view.path, "-type", "f", "-readable", "-not", "-path", "*/control/*", "-exec", "cat", "{}", "+", text=False)


@pytest.mark.parametrize(
    "mpi, case, place, wait",
    [
        pytest.param(MPICH, "spin", "spin", ("MPI_Barrier", "barrier"), id="mpich-spin"),
        *(
            pytest.param(mpi, case, place, wait, marks=slow, id=f"{mpi.name}-{case}")
            for mpi in (MPICH, OPEN_MPI)
            for case, place, wait in [
                ("before-init", "before-init", ("MPI_Init_thread", "init")),
                ("clock", "clock", ("MPI_Barrier", "barrier")),
                ("poll", "fifo", ("MPI_Iprobe", "poll")),
                ("naps", "fifo", ("MPI_Iprobe", "naps")),
                ("mutex", "mutex", ("MPI_Barrier", "barrier")),
                ("thread", "fifo", ("MPI_Recv", "receive")),
            ]
        ),
    ],
)
def test_the_rank_that_stays_outside_is_the_suspect(source, tmp_path, mpi, case, place, wait):
    with untraced(mpi, tmp_path, case) as job:
        found = attach(source, job.process.pid)
    assert found.answer == (3, "waiting", [1])
    diagnosis = found.view.json("diagnosis.json")
    assert [each["site"] for each in diagnosis["places"]] == [site(place)]
    assert [(each["call"], each["site"]) for each in diagnosis["waits"]] == [(wait[0], site(wait[1]))]


def test_a_healthy_job_is_unknown_and_has_its_hotspots(source, tmp_path):
    with untraced(OPEN_MPI, tmp_path, "healthy") as job:
        found = attach(source, job.process.pid)
    assert found.answer == (0, "unknown", [])
    assert "rank 0 goes in and out of calls" in found.text or "ranks 0 and 1 go in" in found.text
    assert f"of the time goes to compute at {site('compute')}" in found.text


@slow
@each_mpi
@pytest.mark.parametrize("case", ["serve", "lag"])
def test_nobody_is_blamed_for_a_rank_that_makes_one_call_again_and_again(source, tmp_path, mpi, case):
    with untraced(mpi, tmp_path, case) as job:
        assert attach(source, job.process.pid).answer == (0, "unknown", [])


@slow
@pytest.mark.parametrize(
    "case, words",
    [
        ("deadlock", f"ranks 0 and 1 wait in MPI_Recv at {site('receive')}"),
        ("everyone", f'ranks 0 and 1 are blocked in open("input.fifo") at {site("fifo")}'),
    ],
    ids=["deadlock", "everyone"],
)
def test_ranks_that_are_all_in_one_state_are_grouped_and_none_is_blamed(source, tmp_path, case, words):
    with untraced(OPEN_MPI, tmp_path, case) as job:
        found = attach(source, job.process.pid)
    assert found.answer == (0, "unknown", [])
    assert words in found.text


@slow
@each_mpi
def test_a_rank_that_is_stopped_inside_a_call_is_the_suspect(source, tmp_path, mpi):
    with untraced(mpi, tmp_path, "deadlock") as job:
        os.kill(attach(source, job.process.pid).pids[1], signal.SIGSTOP)
        found = attach(source, job.process.pid)
    assert found.answer == (3, "waiting", [1])
    assert f"rank 1 is stopped at {site('receive')}" in found.text


@slow
@pytest.mark.parametrize("victim", ["job", "rankfs-run"])
def test_a_watch_that_is_cut_short_blames_nobody(source, tmp_path, spawn, victim):
    with untraced(OPEN_MPI, tmp_path, "fifo") as job:
        watcher = spawn(RANKFS_RUN, "--attach", job.process.pid, "-d", source, stdout=subprocess.PIPE)
        wait_for(lambda: 1 in traced_ranks(source))
        time.sleep(1)  # for samples that look like a hang
        if victim == "job":
            job.kill()
            assert b"ranks 0 and 1 ended during the watch" in watcher.stdout.read()
        else:
            watcher.kill()
            os.close(os.open(tmp_path / "input.fifo", os.O_WRONLY))
            assert job.wait().returncode == 0
    assert [row["verdict"] for row in Cat(source).json("runs.json")["runs"]] == ["unknown"]


@pytest.mark.parametrize("mpi", [MPICH, pytest.param(OPEN_MPI, marks=slow)], ids=lambda mpi: mpi.name)
def test_without_perf_a_thread_that_moves_no_bytes_still_gives_its_line(source, tmp_path, mpi):
    with untraced(mpi, tmp_path, "spin") as job:
        found = attach(source, job.process.pid, under=WITHOUT_PERF)
    assert found.answer == (3, "waiting", [1])
    assert site("spin") in found.text and site("spin") in found.view.text("stacks")


@pytest.mark.parametrize("case", ["bytes", pytest.param("uncounted", marks=slow)])
def test_without_perf_a_thread_that_moves_bytes_is_not_stopped(source, tmp_path, case):
    with untraced(OPEN_MPI, tmp_path, case) as job:
        found = attach(source, job.process.pid, under=WITHOUT_PERF)
        assert "cut short" not in job.output()
    assert found.answer == (0, "unknown", [])
    assert "perf events are forbidden here, and a stop could cut" in found.text


@slow
def test_with_perf_no_thread_is_stopped(source, tmp_path):
    with untraced(OPEN_MPI, tmp_path, "spin") as job:
        pid = attach(source, job.process.pid).pids[1]
        before = sleeps_of(pid)
        assert site("spin") in attach(source, job.process.pid).text
        assert sleeps_of(pid) == before
    assert len(Cat(source).json("runs.json")["runs"]) == 2


@pytest.mark.parametrize("once", [False, pytest.param(True, marks=slow)])
def test_a_traced_job_can_be_attached_to_and_keeps_its_own_run(source, tmp_path, once):
    with untraced(OPEN_MPI, tmp_path, "fifo", source=source, once=once) as job:
        (name,) = (row["run"] for row in Cat(source).json("runs.json")["runs"])
        traced = Cat(source, f"run={name}")
        pids = [rank["pid"] for rank in traced.ranks()]
        found = attach(source, job.process.pid)
        os.close(os.open(tmp_path / "input.fifo", os.O_WRONLY))
        assert job.wait().returncode == 0
    assert found.answer == (3, "waiting", [1]) and found.pids == pids
    assert f"rank 0 waits in MPI_Barrier at {site('barrier')}" in found.text
    wait_for(lambda: traced.states() == ["complete"] * 2)
    assert traced.events(0)[-1]["name"] == "MPI_Finalize"
