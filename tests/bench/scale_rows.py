"""The largest jobs: their load on a shared filesystem, a long run's status, and a million ranks."""

import json
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from frame import (
    PROGRAMS,
    RANKFS_CAT,
    Row,
    first_read,
    interleave,
    peak_megabytes,
    run,
    served,
    tracer,
)

JOB_RANKS, HOST_RANKS = 100_000, 64
LONG_RANKS, LONG_EVENTS = 64, 8_000_000
SIZES = 100_000, 1_000_000


def load_row(scratch: Path, record: str, pause: float, seconds: int, at_most: float) -> Row:
    """One host's ranks, with `pause` seconds after each event, are watched for `seconds`.

    The tracer makes the folder look like NFS, and strace counts.
    """
    source, logs = scratch / f"shared-{record}", scratch / f"calls-{record}"
    logs.mkdir()
    strace = ["strace", "-fyttt", "--seccomp-bpf", "-e", "trace=%file,%desc"]
    with ExitStack() as stack:
        asks = []
        for rank in range(HOST_RANKS):
            prefix = [*strace, "-o", logs / str(rank), "env", f"RANKFS_RECORD={record}"]
            _, ask = stack.enter_context(tracer(*prefix))
            ask("fault network 0")
            ask(f"open {source} {rank} {JOB_RANKS}")
            asks.append(ask)
        began = time.time()
        for ask in asks:
            ask(f"flood 1 {round(pause * 1e9)}")
        time.sleep(6)
        start = time.time()
        time.sleep(seconds)
        for ask in asks:
            ask("stop")
        length = time.time() - began
        for ask in asks:
            ask("close")

    calls: Counter[str] = Counter()
    for line in (line for log in logs.iterdir() for line in log.read_text().splitlines()):
        _, moment, call = line.split(maxsplit=2)
        if str(source) in call and 0 <= float(moment) - start < seconds:
            calls[call.partition("(")[0]] += 1
    each = ", ".join(f"{count / seconds:.2g} {name}" for name, count in calls.most_common())
    rate = calls.total() / seconds * JOB_RANKS / HOST_RANKS
    first = json.loads(run(RANKFS_CAT, source, "status.json"))["ranks"][0]
    events = (first["events"] + first["expired"]) / length
    work = f"Filesystem calls of {JOB_RANKS:,} busy ranks, record={record}"
    return Row(work, rate, "/s", f"{events:.0f} events a second; from a host of {HOST_RANKS}: {each}", at_most)


def status_row(scratch: Path) -> Row:
    source = scratch / "long"
    for rank in range(LONG_RANKS):
        with tracer() as (_, ask):
            ask(f"open {source} {rank} {LONG_RANKS}")
            ask(f"events {LONG_EVENTS} 0")
            ask("close")
    gigabytes = sum(path.stat().st_size for path in source.glob("*/*")) / 1e9
    names = "status", "diagnosis"
    rivals = {name: partial(first_read, source, scratch / "mount", name) for name in names}
    status, diagnosis = (min(each) for each in interleave(rivals, 5).values())
    shutil.rmtree(source)
    detail = f"{status * 1e3:.1f} ms against {diagnosis * 1e3:.1f} ms, for {gigabytes:.1f} GB"
    work = "The first status of a 2 GB run, against its diagnosis"
    return Row(work, status / diagnosis, "x", detail, at_most=5)


def diagnose(scratch: Path, ranks: int) -> tuple[float, float]:
    """The seconds and the megabytes, on a new mount.

    The traces lie in memory. On a disk, the kernel would keep the small job in its
    cache and maybe not the large one, and the ratio would measure the disk.
    """
    mountpoint = scratch / "mount"
    with tempfile.TemporaryDirectory(prefix="rankfs-bench-", dir="/dev/shm") as folder:
        source = Path(folder) / "hung"
        run(PROGRAMS / "make_job", source, ranks, "hang", "events=0")
        with served(source, mountpoint) as process:
            start = time.monotonic()
            diagnosis = json.loads(run("cat", mountpoint / "diagnosis.json"))
            seconds = time.monotonic() - start
            if diagnosis["suspects"] != [0, 1]:
                raise RuntimeError("the diagnosis is wrong")
            return seconds, peak_megabytes(process)


def million_rows(scratch: Path) -> Iterator[Row]:
    (small, _), (large, megabytes) = (diagnose(scratch, ranks) for ranks in SIZES)
    yield Row(f"Memory to mount and diagnose {SIZES[1]:,} ranks", megabytes, "MB", "", at_most=500)
    work = f"Its time for each rank, against {SIZES[0]:,} ranks"
    detail = f"{large:.1f} s against {small:.2f} s"
    yield Row(work, large / SIZES[1] / (small / SIZES[0]), "x", detail, at_most=1.5)


def rows(scratch: Path) -> Iterator[Row]:
    yield load_row(scratch, "recent", 0.01, 30, at_most=5000)
    # The rarest call, a rank's check that its files are still there, comes every 200 seconds.
    yield load_row(scratch, "all", 0.0009, 225, at_most=20_000)
    yield status_row(scratch)
    yield from million_rows(scratch)
