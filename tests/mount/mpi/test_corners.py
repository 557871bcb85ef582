"""Hangs that a rank must take care to show, and calls that end the job."""

import re
import time

import pytest
from harness import Cat, wait_for
from host_files import ranks_with, traced_ranks
from mpi_jobs import MPICH, each_mpi, site_of
from verdicts import TIMEOUT_OPTION, await_end, await_verdict, verdict

# A scenario, its number of ranks, those that never wait, and its verdict.
HANGS = [
    ("many_tags", 2, [], ("deadlock", "tag-mismatch", [0, 1])),
    ("named_like_a_window", 2, [], ("deadlock", "tag-mismatch", [0, 1])),
    ("slow_poll", 2, [0], ("waiting", None, [0])),
    ("computes_after_a_jump", 2, [0], ("waiting", None, [0])),
    ("window_spin", 3, [2], ("waiting", None, [2])),
    ("window_spin_with_locks", 3, [2], ("waiting", None, [2])),
    ("window_spin_with_sync", 3, [2], ("waiting", None, [2])),
    ("locks_in_a_circle", 2, [], ("deadlock", "cycle", [0, 1])),
    ("bridge_with_two_tags", 2, [], ("deadlock", "tag-mismatch", [0, 1])),
]

# A scenario, the call that fails, its line, and a pattern for the words of both MPIs.
ERRORS = [
    ("truncates", "MPI_Recv", "truncate", "message truncated"),
    ("bad_rank_on_a_copy", "MPI_Send", "bad rank", "invalid rank"),
    ("bad_rank_on_a_window", "MPI_Win_lock", "bad target", "invalid rank"),
    ("error_in_an_unfollowed_call", "MPI_Comm_size", None, "invalid communicator"),
]


def crash_text(source):
    view = Cat(source)
    wait_for(lambda: view.states() == ["dead"] * 2)
    assert verdict(view)[::2] == ("crashed", [1]), view.text("diagnosis")
    return view.text("diagnosis")


@each_mpi
@pytest.mark.parametrize("name, size, busy, expected", HANGS, ids=[hang[0] for hang in HANGS])
def test_a_hang_live_and_after_the_kill(mpi, source, name, size, busy, expected):
    view = Cat(source)
    with mpi.start(source, size, "corners", name, options=TIMEOUT_OPTION, cwd=source.parent):
        wait_for(lambda: len(traced_ranks(source)) == size)
        await_verdict(view, expected, busy, never=["crashed"])
    assert verdict(view) == expected, view.text("diagnosis")


@each_mpi
@pytest.mark.parametrize("name", ["counting_by_swaps", "reading_and_writing"])
def test_work_on_one_word_of_a_window_is_no_spin(mpi, source, name):
    view = Cat(source)
    with mpi.start(source, 1, "corners", name, options=TIMEOUT_OPTION, cwd=source.parent) as job:
        wait_for(lambda: any(rank["events"] > 200 for rank in view.ranks()))
        time.sleep(0.5)  # for longer than the timeout
        (source.parent / "go").touch()
        await_end(view, job)
    dumps = view.text("dumps/rank0.txt") if ranks_with(source, "dumps") else ""
    assert "polling" not in dumps


def test_a_message_that_was_sent_and_never_arrived_is_told_as_such(source):
    (library,) = MPICH.compile("lossy", "-shared", "-fPIC")
    view, flags = Cat(source), ["-Wl,--no-as-needed", library]
    with MPICH.start(source, 2, "corners", "one_message", options=TIMEOUT_OPTION, flags=flags):
        wait_for(lambda: "which has not arrived" in view.text("diagnosis"))
        assert "the fault may lie in MPI or the network" in view.text("diagnosis")
        assert verdict(view)[0] == "waiting"


@each_mpi
def test_a_rank_that_exits_without_finalize_has_lost_no_events(mpi, source):
    mpi.run(source, 1, "corners", "no_finalize", check=False)
    (status,) = Cat(source).ranks()
    assert (status["state"], status["events"]) == ("dead", 4)
    assert status["note"] == "exited with status 0 without closing its trace"


def test_the_size_cap_holds_with_100000_open_requests(source):
    view, options = Cat(source), [*TIMEOUT_OPTION, "--max-size", "1M"]
    with MPICH.start(source, 1, "corners", "many_requests", options=options):
        wait_for(lambda: view.states() == ["stalled"] and view.text("dumps"))
        dump = view.text("dumps/rank0.txt")
    assert "100000 pending requests" in dump and "the size cap has no room" in dump
    assert sum(path.stat().st_size for path in source.glob("*/*")) <= 1 << 20


@each_mpi
def test_abort_gives_its_line_and_code(mpi, source):
    assert mpi.run(source, 2, "corners", "aborts", check=False, cwd=source.parent).returncode == 17
    headline = crash_text(source).splitlines()[0]
    assert "MPI_Abort" in headline and "17" in headline and site_of("corners.c", "abort") in headline


@each_mpi
@pytest.mark.parametrize("name, call, mark, words", ERRORS, ids=[error[0] for error in ERRORS])
def test_a_fatal_error_gives_its_call_line_and_message(mpi, source, name, call, mark, words):
    assert mpi.run(source, 2, "corners", name, check=False, cwd=source.parent).returncode
    text = crash_text(source)
    assert call in text and words in text.lower(), text
    assert not mark or site_of("corners.c", mark) in text, text


@each_mpi
def test_a_fatal_error_ends_the_job_as_it_does_untraced(mpi, source):
    def outcome(traces):
        env = {"OMPI_MCA_orte_base_help_aggregate": "0"}
        handler = mpi.run(traces, 2, "corners", "handler_is_unchanged").stdout
        result = mpi.run(traces, 2, "corners", "truncates", check=False, cwd=source.parent, env=env)
        said = re.findall(r"Fatal error in .*|\*\*\* MPI_ERR.*", result.stderr)
        return result.returncode, "handler_is_unchanged 1: 11 1 " in handler, said

    bare, traced = outcome(None), outcome(source)
    assert bare[:2] == traced[:2] and traced[1]
    # Either launcher can lose the last output of a job that it aborts.
    assert not bare[2] or not traced[2] or bare[2] == traced[2]
