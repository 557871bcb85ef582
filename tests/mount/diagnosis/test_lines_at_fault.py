"""Ranks that hang or crash outside MPI get their own line, live and after kill -9."""

import os
import re
import signal

import pytest
from harness import Cat, site_matching, wait_for
from mpi_jobs import MPICH, OPEN_MPI, SOURCES, each_mpi
from verdicts import verdict, watch

# A rank uses the processor for a moment as it enters a call, so this is well above a heartbeat.
TIMEOUT = ["-t", "1"]


def line(mark):
    """The site of the one line of outside.c that holds `mark`."""
    return site_matching(SOURCES / "outside.c", re.escape(mark))


def place(rank, state, mark, function, *callers):
    found = {"rank": rank, "state": state, "site": line(mark), "function": function}
    return found | {"callers": [line(caller) for caller in callers]}


def in_fifo(rank):
    return place(rank, "blocked", "/* fifo */", "read_input", 'CASE("everyone")')


def in_exchange(rank, state, caller):
    return place(rank, state, "MPI_Recv(", "exchange", caller)


# For each case: the verdict and cause, the suspects' places, and a pattern for a line of the text.
HANGS = {
    "spin": (
        ("waiting", None),
        [place(2, "running", "/* spin */", "converge", 'CASE("spin")')],
        rf"rank 2 (is|was) running at {line('/* spin */')} in converge, called from"
        r" outside.c:\d+, with no call for [\d.]+ m?s",
    ),
    "mutex": (
        ("waiting", None),
        [place(2, "blocked", "/* mutex */", "update_table", "    update_table();")],
        rf"rank 2 (is|was) blocked in futex\(.*\) at {line('/* mutex */')} in update_table, .*",
    ),
    "fifo": (
        ("waiting", None),
        [in_fifo(2)],
        rf'rank 2 (is|was) blocked in open\("input.fifo"\) at {line("/* fifo */")} in read_input,'
        r" called from outside.c:\d+, for [\d.]+ m?s",
    ),
    "everyone": (
        ("stuck", None),
        [in_fifo(rank) for rank in range(4)],
        rf'ranks 0-3 (are|were) blocked in open\("input.fifo"\) at {line("/* fifo */")} .*',
    ),
    "wrapper": (
        ("deadlock", "cycle"),
        [in_exchange(rank, "blocked", f"/* wrapper {rank} */") for rank in range(2)],
        rf"rank 1 waits in MPI_Recv at {line('MPI_Recv(')} in exchange, called from"
        rf" {line('/* wrapper 1 */')}, for tag 5 from rank 0, for [\d.]+ m?s",
    ),
}
CRASHES = {
    "segv": (
        place(2, "crashed", "/* segv */", "store", 'CASE("segv")'),
        rf"died of SIGSEGV at {line('/* segv */')} in store, called from outside.c:\d+",
    ),
    "before-init": (
        place(2, "crashed", "/* segv */", "store", "        store();"),
        rf"died of SIGSEGV at {line('/* segv */')} in store, .*, before MPI_Init",
    ),
    "abort": (
        place(2, "crashed", "/* abort */", "main"),
        rf"called MPI_Abort with code 17 at {line('/* abort */')} in main",
    ),
    "truncate": (
        in_exchange(2, "crashed", "exchange(1, 0)"),
        rf"met a fatal error in MPI_Recv at {line('MPI_Recv(')} in exchange, .*: .*truncated.*",
    ),
}
QUICK = {"fifo": MPICH, "everyone": OPEN_MPI, "wrapper": MPICH, "truncate": MPICH, "segv": OPEN_MPI}


def on_both_mpis(cases):
    return pytest.mark.parametrize(
        "case, mpi",
        [
            pytest.param(
                case,
                mpi,
                id=f"{case}-{mpi.name}",
                marks=[] if QUICK.get(case) is mpi else pytest.mark.slow,
            )
            for case in cases
            for mpi in (MPICH, OPEN_MPI)
        ],
    )


def start(mpi, source, case, options=TIMEOUT):
    return mpi.start(source, 4, "outside", case, options=options, flags=["-O2"], cwd=source.parent)


def places(view):
    found = view.json("diagnosis.json")["places"]
    return [{key: value for key, value in each.items() if key != "doing"} for each in found]


@on_both_mpis(HANGS)
def test_a_hang_names_the_line(source, case, mpi):
    (kind, cause), expected, pattern = HANGS[case]
    answer = kind, cause, [each["rank"] for each in expected]
    view = Cat(source)

    def check():
        text = view.text("diagnosis")
        assert (verdict(view), places(view)) == (answer, expected), text
        assert re.search(f"^{pattern}$", text, re.MULTILINE), text

    with start(mpi, source, case):
        watch(view, lambda found: found == answer and places(view) == expected, never=["crashed"])
        check()
    check()
    if case == "fifo":
        assert view.json("diagnosis.json")["places"][0]["doing"] == 'open("input.fifo")'


@on_both_mpis(CRASHES)
def test_a_crash_names_the_line(source, case, mpi):
    expected, pattern = CRASHES[case]
    view = Cat(source)
    with start(mpi, source, case, options=[]) as job:
        assert job.wait().returncode != 0
    wait_for(lambda: not {"running", "stalled"} & set(view.states()))
    text = view.text("diagnosis")
    assert (verdict(view), places(view)) == (("crashed", None, [2]), [expected]), text
    assert re.match(f"crashed: rank 2 on {os.uname().nodename} {pattern}\n", text), text


def test_ranks_that_compute_without_calls_are_ok_and_the_text_says_where(source):
    view = Cat(source)
    with MPICH.start(source, 1, "outside", "all-spin", options=TIMEOUT, flags=["-O2"]):
        watch(view, lambda _: re.search("is running at .* in converge", view.text("diagnosis")), never=["stuck"])
        text = view.text("diagnosis")
        assert verdict(view) == ("ok", None, [])
    assert re.match(r"ok: no rank has made a call for [\d.]+ m?s, but .* processor\n|slow: ", text)
    assert f"\nrank 0 is running at {line('/* spin */')} in converge" in text


@each_mpi
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=lambda each: each.name)
def test_a_rank_that_is_late_to_start_stays_the_suspect_when_the_launcher_is_killed(
    source, mpi, number
):
    view, expected = Cat(source), ("waiting", None, [2])
    with start(mpi, source, "late-init") as job:
        watch(view, lambda found: found == expected and view.states().count("stalled") == 3)
        os.kill(job.process.pid, number)
        watch(view, lambda _: "stalled" not in view.states(), never=["crashed", "deadlock"])
    assert verdict(view) == expected, view.text("diagnosis")
