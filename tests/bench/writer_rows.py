"""What librankfs costs a job."""

import json
import os
import random
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

from frame import RANKFS, TIMEOUT, Row, interleave, mounted, run, tracer
from peers import Cost, lttng_daemon, record

EVENTS = 20_000_000
ROUNDS = 5
WATCHED_SECONDS = 12
LEVEL_0 = {"RANKFS_TRACE_LEVEL": "0"}


def least(costs: Sequence[Cost]) -> Cost:
    return Cost(min(c.wall for c in costs), min(c.cpu for c in costs), costs[0].size)


def ratio(work: str, ours: float, theirs: float, at_most: float | None = None) -> Row:
    return Row(work, ours / theirs, "x", f"{ours:.1f} ns against {theirs:.1f} ns", at_most)


def recording_rows(scratch: Path) -> Iterator[Row]:
    folder = scratch / "trace"

    def afresh(rival: Callable[[], Cost]) -> Callable[[], Cost]:
        def call() -> Cost:
            cost = rival()
            shutil.rmtree(folder, ignore_errors=True)
            os.sync()
            return cost

        return call

    with lttng_daemon(scratch) as lttng:
        rivals: dict[str, Callable[[], Cost]] = {
            "one": lambda: record("rankfs", folder, EVENTS),
            "otf2": lambda: record("otf2", folder, EVENTS),
            "lttng": lambda: lttng.record(folder, EVENTS),
            "two": lambda: record("rankfs", folder, EVENTS, 2),
            "off": lambda: record("rankfs", folder, 5 * EVENTS, env=LEVEL_0),
            "recent": lambda: record("rankfs", folder, EVENTS, env={"RANKFS_RECORD": "recent"}),
            "bare": lambda: record("bare", folder, EVENTS),
            "debug": lambda: record("rankfs", folder, 5 * EVENTS, "debug"),
        }
        results = interleave({name: afresh(rival) for name, rival in rivals.items()}, ROUNDS)
    one, otf2, ltt, two, off, recent, bare, debug = (least(results[name]) for name in rivals)

    yield ratio("Record an event, against OTF2", one.wall, otf2.wall, 0.4)
    yield ratio("Record an event, against LTTng", one.wall, ltt.wall, 0.25)
    yield ratio("Record an event, against a bare clock reading and store", one.wall, bare.wall, 1.3)
    yield ratio("The same with record=recent", recent.wall, bare.wall, 1.3)
    yield ratio("CPU time of all threads for it, against OTF2", one.cpu, otf2.cpu)
    yield ratio("The same events shared by two threads, against one", two.wall, one.wall)
    yield ratio("CPU time for them, against one thread's", two.cpu, one.cpu)
    yield ratio("An event with tracing off, against OTF2", off.wall, otf2.wall, 0.05)
    yield ratio("A disabled RANKFS_DEBUG, against OTF2", debug.wall, otf2.wall, 0.05)
    peers = f"OTF2 {otf2.size:.1f}, LTTng {ltt.size:.1f}"
    yield Row("Bytes on disk for an event", one.size, "bytes", peers, at_most=10)


def cpu_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def idle_rows(scratch: Path) -> Iterator[Row]:
    with tracer() as (pid, ask):
        ask(f"open {scratch}/idle 0 1")
        ask("events 1000000 0")
        ask("sync")
        before = cpu_seconds(pid)
        time.sleep(WATCHED_SECONDS)
        share = 100 * (cpu_seconds(pid) - before) / WATCHED_SECONDS
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    yield Row("An idle rank's share of a core", share, "%", f"over {WATCHED_SECONDS} s", 0.1)
    megabytes = pages * os.sysconf("SC_PAGESIZE") / 1e6
    yield Row("Its memory", megabytes, "MB", "resident, of the whole process after 1M events", 4)


def visibility_rows(scratch: Path) -> Iterator[Row]:
    chance = random.Random(1)
    delays = []
    with tracer() as (_, ask):
        ask(f"open {scratch}/sparse 0 1")
        with mounted(scratch / "sparse", scratch / "mount") as mount:
            with (mount / "rank0.jsonl").open("rb", buffering=0) as file:
                for _ in range(100):
                    time.sleep(chance.uniform(0, 0.1))
                    ask("events 1 0")
                    while not (line := file.read(4096)):
                        time.sleep(0.0005)
                    delays.append((time.time_ns() - json.loads(line)["ts"]) / 1e6)
    yield Row("Event to visible in the mount, median", median(delays), "ms", "of 100", 20)
    yield Row("Event to visible in the mount, longest", max(delays), "ms", "of 100", 100)


@contextmanager
def stopped_while_reading(source: Path, mountpoint: Path, who: str) -> Iterator[None]:
    """`who` is the "reader" of rank 0, its "mount", or "nobody" for no mount at all."""
    if who == "nobody":
        yield
        return
    mount = subprocess.Popen([RANKFS, "-f", source, mountpoint, "-o", "nolocks,log_level=error"])
    while not (mountpoint / "rank0.jsonl").exists():
        assert mount.poll() is None
        time.sleep(0.01)
    reader = subprocess.Popen(["tail", "-fc+1", mountpoint / "rank0.jsonl"], stdout=subprocess.PIPE)
    try:
        assert reader.stdout and reader.stdout.readline()
        (mount if who == "mount" else reader).send_signal(signal.SIGSTOP)
        yield
    finally:
        mount.send_signal(signal.SIGCONT)
        reader.kill()
        reader.communicate(timeout=TIMEOUT)
        run("fusermount3", "-uz", mountpoint)
        mount.wait(TIMEOUT)


def stopped_rows(scratch: Path) -> Iterator[Row]:
    source, mountpoint = scratch / "followed", scratch / "mount"
    mountpoint.mkdir(exist_ok=True)

    def record_with_stopped(who: str) -> float:
        with tracer() as (_, ask):
            ask(f"open {source} 0 1")
            ask("events 10000 0")
            with stopped_while_reading(source, mountpoint, who):
                start = time.perf_counter()
                ask(f"events {EVENTS} 0")
                ask("close")
                seconds = time.perf_counter() - start
        shutil.rmtree(source)
        return seconds * 1e9 / EVENTS

    rivals = {who: partial(record_with_stopped, who) for who in ("nobody", "reader", "mount")}
    alone, reader, mount = (min(times) for times in interleave(rivals, ROUNDS).values())
    yield ratio("Record with a stopped reader, against no mount", reader, alone, 1.1)
    yield ratio("Record with a stopped mount, against no mount", mount, alone, 1.1)


def rows(scratch: Path) -> Iterator[Row]:
    yield from recording_rows(scratch)
    yield from idle_rows(scratch)
    yield from visibility_rows(scratch)
    yield from stopped_rows(scratch)
