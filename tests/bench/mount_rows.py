"""The mount: second reads, mounting, large jobs, and what it costs while nobody reads."""

import os
import subprocess
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from frame import (
    PROGRAMS,
    RANKFS,
    TIMEOUT,
    Row,
    interleave,
    mounted,
    run,
    served,
    status_number,
    timed,
)
from peers import record

EVENTS = 5_000_000
CACHED_EVENTS = 300_000  # few enough for the mount to leave them in the page cache
LARGE, HUGE = 10_000, 100_000
SLOW_READERS = 70
IDLE_SECONDS = 5


def against(ours: float, theirs: float) -> str:
    return f"{ours * 1e3:.1f} ms against {theirs * 1e3:.1f} ms"


def second_read(source: Path, events: int, scratch: Path) -> Row:
    plain, bound = scratch / "plain", scratch / "bound"
    plain.mkdir(exist_ok=True)
    bound.mkdir(exist_ok=True)
    with mounted(source, scratch / "mnt") as top:
        run("cp", top / "rank0.jsonl", plain)
        run("bindfs", "--no-allow-other", plain, bound)
        try:
            rivals = {
                str(each): partial(timed, "cat", each / "rank0.jsonl") for each in (top, bound)
            }
            interleave({str(bound): rivals[str(bound)]}, 1)
            ours, theirs = (median(each) for each in interleave(rivals, 5).values())
        finally:
            run("fusermount3", "-uz", bound)
    (plain / "rank0.jsonl").unlink()
    work = f"Second cat of a finished rank, {events:,} events, against bindfs"
    return Row(work, ours / theirs, "x", against(ours, theirs), at_most=1)


def time_to_mount(source: Path, mountpoint: Path) -> float:
    """Until the mount has answered a request."""
    try:
        script = '"$0" "$1" "$2" -o nolocks && stat -f "$2"'
        return timed("sh", "-c", script, RANKFS, source, mountpoint)
    finally:
        run("fusermount3", "-uz", mountpoint)


def mounting(sources: dict[str, Path], scratch: Path) -> Iterator[Row]:
    (scratch / "empty").mkdir()
    rivals = {
        name: partial(time_to_mount, source, scratch / "mnt")
        for name, source in {**sources, "empty": scratch / "empty"}.items()
    }
    times = {name: median(each) for name, each in interleave(rivals, 15).items()}
    for name in sources:
        ours, theirs = times[name], times["empty"]
        work = f"Mount {name}, against an empty SOURCE"
        yield Row(work, ours / theirs, "x", against(ours, theirs), at_most=2)


def listing(source: Path, scratch: Path) -> Iterator[Row]:
    native = scratch / "native"
    native.mkdir()
    for rank in range(LARGE):
        (native / f"rank{rank}.jsonl").touch()

    with mounted(source, scratch / "mnt") as top:
        commands = {"ls -l": ["ls", "-l", top], "cat status": ["cat", top / "status"]}

        def after_a_pause(command: list[object]) -> float:
            """What the mount takes to hold for a second has expired by then."""
            time.sleep(1.1)
            return timed(*command)

        rivals = {name: partial(after_a_pause, [*words]) for name, words in commands.items()}
        interleave(rivals, 1)
        rivals["native"] = partial(after_a_pause, ["ls", "-l", native])
        times = {name: median(each) for name, each in interleave(rivals, 5).items()}
    for name in commands:
        ours, theirs = times[name], times["native"]
        work = f"{name}, {LARGE:,} ranks, second time, against native ls -l"
        yield Row(work, ours / theirs, "x", against(ours, theirs), at_most=3)


def first_look(source: Path, ranks: int, mountpoint: Path) -> tuple[float, float, float]:
    """Per rank: the seconds of a first ls -l and status, and the bytes kept after and at peak."""
    with served(source, mountpoint) as process:
        before = status_number(process, "VmRSS")
        seconds = timed("ls", "-l", mountpoint) + timed("cat", mountpoint / "status")
        kept, peak = ((status_number(process, name) - before) * 1024 for name in ("VmRSS", "VmHWM"))
        if run("cat", mountpoint / "status").count(" complete ") != ranks:
            raise RuntimeError(f"{source}: not every rank is complete")
    return seconds / ranks, kept / ranks, peak / ranks


def scaling(large: Path, huge: Path, scratch: Path) -> Iterator[Row]:
    rivals = {
        "large": partial(first_look, large, LARGE, scratch / "mnt"),
        "huge": partial(first_look, huge, HUGE, scratch / "mnt"),
    }
    looks = interleave(rivals, 2)
    small, big = (median(seconds for seconds, _, _ in each) for each in looks.values())
    memory, peak = max(look[1:] for look in looks["huge"])
    detail = f"after ls -l and status, under ulimit -n 1024; {peak:.0f} at the peak"
    yield Row(f"Memory per unopened rank, of {HUGE:,}", memory, "bytes", detail, at_most=2048)
    detail = f"{big * 1e6:.1f} us against {small * 1e6:.1f} us, for a first ls -l and status"
    yield Row(f"Time per rank, {HUGE:,} against {LARGE:,}", big / small, "x", detail, at_most=1.5)


def among_slow_readers(source: Path, scratch: Path) -> Iterator[Row]:
    """Each slow reader makes the timeline of a long run for itself."""
    with served(source, scratch / "mnt", "-oexports"):

        def diagnose() -> float:
            return median(timed("cat", scratch / "mnt/diagnosis") for _ in range(21))

        alone = diagnose()
        command = ["cat", str(scratch / "mnt/export/timeline.json")]
        readers = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(SLOW_READERS)]
        try:
            time.sleep(3)
            crowded = diagnose()
        finally:
            start = time.perf_counter()
            for reader in readers:
                reader.kill()
            for reader in readers:
                reader.wait(TIMEOUT)
        ending = time.perf_counter() - start
    work = f"diagnosis among {SLOW_READERS} slow readers, against alone"
    yield Row(work, crowded / alone, "x", against(crowded, alone), at_most=10)
    yield Row(f"Killing those {SLOW_READERS} readers", ending, "s", "until all have ended", at_most=1)


def idling(source: Path, scratch: Path) -> Row:
    with served(source, scratch / "mnt") as process:
        timed("cat", scratch / "mnt/status", scratch / "mnt/rank0.jsonl")
        time.sleep(1)

        def wakeups() -> int:
            tasks = (process / "task").iterdir()
            return sum(status_number(task, "voluntary_ctxt_switches") for task in tasks)

        before = wakeups()
        time.sleep(IDLE_SECONDS)
        count = wakeups() - before
    return Row(
        "Wake-ups of a mount that nobody reads", count, "", f"in {IDLE_SECONDS} s", at_most=0
    )


def rows(scratch: Path) -> Iterator[Row]:
    long, large, huge = scratch / "long", scratch / "large", scratch / "huge"
    record("rankfs", long, EVENTS)
    record("rankfs", scratch / "short", CACHED_EVENTS)
    run(PROGRAMS / "make_job", large, LARGE)
    run(PROGRAMS / "make_job", huge, HUGE)
    os.sync()
    yield second_read(scratch / "short", CACHED_EVENTS, scratch)
    yield second_read(long, EVENTS, scratch)
    yield from mounting({f"{EVENTS:,} events": long, f"{HUGE:,} ranks": huge}, scratch)
    yield from listing(large, scratch)
    yield from scaling(large, huge, scratch)
    yield from among_slow_readers(long, scratch)
    yield idling(large, scratch)
