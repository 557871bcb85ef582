"""Correct jobs are never called deadlocked, however slow, and the slow rank is the suspect."""

import functools
import os
import re
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from harness import Cat, wait_for
from mpi_jobs import OPEN_MPI, each_mpi
from verdicts import TIMEOUT_OPTION, await_end, await_verdict, verdict

# A scenario of awkward.c, and its rank that computes for long.
AWKWARD = {
    "late_for_a_sum": 1,
    "late_for_finalize": 2,
    "pipeline": 0,
    "wildcard_with_a_decoy": 2,
    "waitsome_with_one_way_out": 2,
    "large_transfer_to_a_busy_rank": 1,
    "tags_out_of_order": 2,
    "buffered_sends_head_to_head": 1,
    "cancelled_receive": 2,
    "freed_requests": 2,
    "open_ends": 1,
    "persistent_ring": 0,
    "matched_but_not_received": 2,
    "nonblocking_collectives_in_any_order": 2,
    "persistent_collectives_in_any_order": 2,
    "root_runs_ahead": 2,
    "sizes_that_differ_by_right": 0,
    "late_root_across_a_bridge": 2,
    "slow_reduction_operator": 0,
    "threads_that_come_to_the_rescue": 0,
    "late_for_a_fence": 1,
    "late_in_an_epoch": 1,
    "late_for_a_file": 0,
    "work_inside_finalize": 1,
}
POLLER = "poller_that_gives_up"


@functools.cache
def untraced_lines(mpi):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "go").touch()
        return mpi.run(None, 3, "awkward", *AWKWARD, POLLER, cwd=folder).stdout.splitlines()


def check_awkward(mpi, view, source, name, expected, busy):
    with mpi.start(source, 3, "awkward", name, options=TIMEOUT_OPTION, cwd=source.parent) as job:
        await_verdict(view, expected, busy, never=["deadlock", "crashed"])
        (source.parent / "go").touch()
        lines = await_end(view, job).stdout.splitlines()
    assert len(lines) == 3
    assert set(lines) == {line for line in untraced_lines(mpi) if line.startswith(f"{name} ")}
    assert verdict(view)[0] in ["ok", "straggler"]


@each_mpi
@pytest.mark.parametrize("name", AWKWARD)
def test_an_awkward_program_is_waiting_and_then_finishes(mpi, source, mount, name):
    slow = [AWKWARD[name]]
    check_awkward(mpi, mount(source), source, name, ("waiting", None, slow), slow)


@each_mpi
def test_a_cycle_through_a_poller_may_end(mpi, source):
    check_awkward(mpi, Cat(source), source, POLLER, ("waiting", "cycle", [0, 1]), [])


@each_mpi
@pytest.mark.parametrize(
    "name, suspects",
    [
        ("one_slow_rank", [2]),
        ("one_slow_rank_in_a_half", [2]),
        ("one_slow_rank_before_a_wait", [2]),
        ("slow_to_start", []),
        ("balanced", []),
    ],
)
def test_a_straggler_keeps_arriving_last(mpi, source, name, suspects):
    mpi.run(source, 3, "mishaps", name)
    assert verdict(Cat(source)) == ("straggler" if suspects else "ok", None, suspects)


@each_mpi
@pytest.mark.parametrize("name", ["uneven_sizes", "more_expected_than_sent"])
def test_sizes_that_disagree_are_mentioned_even_if_mpi_lets_them_pass(mpi, source, name):
    mpi.run(source, 3, "mishaps", name)
    text = Cat(source).text("diagnosis")
    assert verdict(Cat(source))[0] in ["ok" if name == "uneven_sizes" else "unknown", "straggler"]
    if name == "uneven_sizes":
        assert "agree" not in text
    else:
        assert re.search(r"\nranks 0-2 called MPI_Gatherv at .* sizes sent are not those", text)


def stop_for_a_while(view, rank):
    """Stops a rank as a debugger would, until it is the suspect."""
    pid = view.ranks()[rank]["pid"]
    os.kill(pid, signal.SIGSTOP)
    await_verdict(view, ("waiting", None, [rank]), busy=[rank], never=["deadlock", "crashed"])
    os.kill(pid, signal.SIGCONT)


def await_work(view):
    wait_for(lambda: [rank["events"] > 50 for rank in view.ranks()] == [True] * 4)


@pytest.mark.slow
def test_lammps_with_a_stopped_rank(source, mount):
    OPEN_MPI.require("lmp", "/usr/share/lammps/examples/melt/in.melt")
    lammps = Path(shutil.which("lmp")), "-log", "none", "-in"
    melt = Path("/usr/share/lammps/examples/melt/in.melt").read_text()
    (source.parent / "plain").write_text(melt)
    # It goes on until the test has stopped a rank, however fast the machine.
    (source.parent / "long").write_text(
        f'{melt}\nlabel more\nrun 20\nif "$(!is_file(go))" then "jump SELF more"\n'
    )
    view = mount(source)
    arguments = source, 4, *lammps, "long"
    with OPEN_MPI.start(*arguments, options=TIMEOUT_OPTION, cwd=source.parent) as job:
        await_work(view)
        stop_for_a_while(view, 2)
        (source.parent / "go").touch()
        traced = await_end(view, job).stdout
    plain = OPEN_MPI.run(None, 4, *lammps, "plain", cwd=source.parent).stdout
    table = re.search(r"^ *Step.*?^ +250 .*?\n", plain, re.DOTALL | re.MULTILINE)
    assert table[0] in traced


@pytest.mark.slow
def test_hpcc_with_a_stopped_rank(source, mount):
    OPEN_MPI.require("hpcc", "/usr/share/doc/hpcc/examples/_hpccinf.txt")
    settings = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt").read_text()
    (source.parent / "hpccinf.txt").write_text(settings.replace("1000         Ns", "400 Ns"))
    view = mount(source)
    hpcc = Path(shutil.which("hpcc"))
    with OPEN_MPI.start(source, 4, hpcc, options=TIMEOUT_OPTION, cwd=source.parent) as job:
        await_work(view)
        stop_for_a_while(view, 1)
        await_end(view, job)
    report = (source.parent / "hpccoutf.txt").read_text()
    assert "\nSuccess=1\n" in report and "FAILED" not in report
