"""Taking a rank's stacks beside gdb, what the rank notices of it, and merging a large job's."""

import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from frame import (
    BUILD,
    PROGRAMS,
    RANKFS_CAT,
    RANKFS_RUN,
    ROOT,
    TIMEOUT,
    Row,
    interleave,
    run,
    status_number,
    timed,
)

RANKS = 100_000
ROUNDS = 5
STOPS = 41
GDB = ["gdb", "-nx", "-q", "-batch", "-ex", "thread apply all bt"]


def capture(scratch: Path, pid: int, count: int = 1) -> list[float]:
    """The seconds that each takes. The first also names the frames, and the later ones need not."""
    source = tempfile.mkdtemp(dir=scratch)
    return list(map(float, run(BUILD / "tests/programs/take_stacks", source, pid, count).split()))


def gdb_rows(scratch: Path) -> Iterator[Row]:
    """Of a real MPICH rank that hangs. The other ranks are stopped, to leave a processor free."""
    run("mpicc.mpich", "-g", "-O2", ROOT / "examples/solver.c", "-o", scratch / "solver")
    (scratch / "hung").mkdir()
    tracer = [RANKFS_RUN, "-d", scratch / "hung", "-t", "0"]
    command = ["mpirun.mpich", "-np", "4", *tracer, scratch / "solver"]
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL) as job:
        try:
            while "deadlock" not in run(RANKFS_CAT, scratch / "hung", "diagnosis"):
                time.sleep(0.5)
            ranks = json.loads(run(RANKFS_CAT, scratch / "hung", "status.json"))["ranks"]
            *others, pid = (rank["pid"] for rank in ranks)
            run("kill", "-STOP", *others)
            rounds = [
                (*capture(scratch, pid, 2), timed(*GDB, "-p", pid, env={"DEBUGINFOD_URLS": ""}))
                for _ in range(ROUNDS)
            ]
            run("kill", "-CONT", *others)
        finally:
            job.terminate()
    first, later, gdb = (median(each[i] for each in rounds) for i in range(3))
    for work, ours in ("the first on its host", first), ("a later one", later):
        detail = f"{ours * 1e3:.1f} ms against {gdb * 1e3:.0f} ms"
        yield Row(f"All stacks of a rank, {work}, against gdb", gdb / ours, "x", detail, at_least=20)


def stop_rows(scratch: Path) -> Iterator[Row]:
    pipe = subprocess.PIPE
    with subprocess.Popen(PROGRAMS / "stopwatch", stdin=pipe, stdout=pipe, bufsize=0) as watch:

        def longest_gap() -> float:
            assert watch.stdin and watch.stdout
            watch.stdin.write(b"\n")
            return int(watch.stdout.readline()) / 1e6

        longest_gap()
        time.sleep(0.1)
        threads = Path(f"/proc/{watch.pid}/task").iterdir()
        (sleeper,) = (path for path in threads if (path / "comm").read_text() == "sleeper\n")
        before, gaps = status_number(sleeper, "voluntary_ctxt_switches"), []
        for _ in range(STOPS):
            longest_gap()
            capture(scratch, watch.pid)
            gaps.append(longest_gap())
        woken = status_number(sleeper, "voluntary_ctxt_switches") - before
        watch.terminate()
        watch.wait(TIMEOUT)
    detail = f"of {STOPS}; the longest took {max(gaps):.1f} ms"
    yield Row("Longest pause that a running thread sees in a capture, median", median(gaps), "ms", detail, at_most=5)
    yield Row("Times that a sleeping thread is woken", woken, "", f"in {STOPS} captures", at_most=0)


def merging_row(scratch: Path) -> Row:
    source = scratch / "large"
    run(PROGRAMS / "make_job", source, RANKS, "hang", "stacks", "events=0")
    if len(json.loads(run(RANKFS_CAT, source, "stacks.json"))["groups"]) != 10:
        raise RuntimeError("the stacks are not in 10 groups")
    rivals = {name: partial(timed, RANKFS_CAT, source, name) for name in ("stacks", "diagnosis")}
    stacks, diagnosis = (min(each) for each in interleave(rivals, 3).values())
    work = f"stacks of {RANKS:,} ranks in 10 groups, against their diagnosis"
    return Row(work, stacks / diagnosis, "x", f"{stacks:.2f} s against {diagnosis:.2f} s", at_most=2)


def rows(scratch: Path) -> Iterator[Row]:
    yield from gdb_rows(scratch)
    yield from stop_rows(scratch)
    yield merging_row(scratch)
