"""Records the same events with librankfs, OTF2 and LTTng, each into a folder that it makes."""

import resource
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from frame import PROGRAMS, TIMEOUT, run, timed


@dataclass(frozen=True)
class Cost:
    """Of one event."""

    wall: float  # nanoseconds
    cpu: float  # nanoseconds, of all the program's threads
    size: float  # bytes


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def folder_size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def record(
    writer: str, folder: Path, count: int, *more: object, env: Mapping[str, str] | None = None
) -> Cost:
    """`writer` is "rankfs", "otf2" or "bare". otf2-print reads FOLDER/trace.otf2."""
    before = children_cpu()
    wall = timed(PROGRAMS / f"record_{writer}", folder, count, *more, env=env)
    cpu = children_cpu() - before
    return Cost(wall * 1e9 / count, cpu * 1e9 / count, folder_size(folder) / count)


class Lttng:
    """A session daemon. lttng_daemon() makes one."""

    def __init__(self, pid: int, home: Path) -> None:
        self.enter = ["nsenter", "-t", pid, "-U", "-m", "--preserve-credentials"]
        self.env = {"LTTNG_HOME": str(home), "LTTNG_UST_ALLOW_BLOCKING": "1"}

    def control(self, *words: object) -> str:
        return run(*self.enter, "lttng", "--no-sessiond", *words, env=self.env)

    def record(self, folder: Path, count: int) -> Cost:
        """Neither the session's start and end nor the daemon's processor time is counted."""
        self.control("create", "bench", f"--output={folder}")
        buffers = ["--subbuf-size=4M", "--num-subbuf=8", "--blocking-timeout=inf"]
        self.control("enable-channel", "--userspace", *buffers, "all")
        self.control("enable-event", "--userspace", "--channel=all", "bench:step")
        self.control("start")
        before = children_cpu()
        wall = timed(*self.enter, PROGRAMS / "record_lttng", folder, count, env=self.env)
        cpu = children_cpu() - before
        assert "discarded" not in self.control("stop")
        self.control("destroy")
        return Cost(wall * 1e9 / count, cpu * 1e9 / count, folder_size(folder) / count)


@contextmanager
def lttng_daemon(scratch: Path) -> Iterator[Lttng]:
    """It has a /run and a /dev/shm of its own, and so never meets the machine's daemon."""
    pid_file = scratch / "lttng.pid"
    script = (
        "mount -t tmpfs none /run && mount -t tmpfs none /dev/shm && "
        'exec lttng-sessiond --quiet --no-kernel --group=root --pidfile="$0"'
    )
    private = ["unshare", "--map-root-user", "--mount", "--net"]
    daemon = subprocess.Popen([*private, "sh", "-c", script, str(pid_file)])
    try:
        while not pid_file.exists():
            assert daemon.poll() is None, "lttng-sessiond did not start"
            time.sleep(0.05)
        yield Lttng(daemon.pid, scratch)
    finally:
        daemon.terminate()
        daemon.wait(TIMEOUT)
        pid_file.unlink(missing_ok=True)
