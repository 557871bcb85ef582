"""What every benchmark shares: rivals run turn about, and a result is a ratio within one run."""

import os
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("RANKFS_BUILD", ROOT / "build")).resolve()
PROGRAMS = BUILD / "tests/bench"
RANKFS = BUILD / "core/commands/rankfs"
RANKFS_CAT = BUILD / "core/commands/rankfs-cat"
RANKFS_RUN = BUILD / "core/supervisor/rankfs-run"
TIMEOUT = 600

Result = TypeVar("Result")
Ask = Callable[[str], None]


@dataclass(frozen=True)
class Row:
    """One line of the report. With neither bound, the value is only reported."""

    work: str  # "Record an event, against OTF2"
    value: float
    unit: str  # "x" for a ratio
    detail: str  # the figures behind the value: "14 ns against 55 ns"
    at_most: float | None = None
    at_least: float | None = None

    @property
    def rounded(self) -> str:
        return f"{self.value:.0f}" if self.value >= 100 else f"{self.value:.3g}"

    @property
    def holds(self) -> bool:
        return (self.at_most is None or self.value <= self.at_most) and (
            self.at_least is None or self.value >= self.at_least
        )


def run(*command: object, env: Mapping[str, str] | None = None, cwd: Path | None = None) -> str:
    """Runs a command to its end and returns its output. `env` adds to the environment."""
    return subprocess.run(
        [str(word) for word in command],
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        timeout=TIMEOUT,
        env={**os.environ, **(env or {})},
        cwd=cwd,
    ).stdout


def timed(*command: object, env: Mapping[str, str] | None = None) -> float:
    """The seconds that a command takes, with its output thrown away."""
    # A wait with a timeout polls, which would round the time up; timeout(1) does not.
    words = ["timeout", str(TIMEOUT), *(str(word) for word in command)]
    start = time.perf_counter()
    subprocess.run(words, stdout=subprocess.DEVNULL, check=True, env={**os.environ, **(env or {})})
    return time.perf_counter() - start


def interleave(rivals: Mapping[str, Callable[[], Result]], rounds: int) -> dict[str, list[Result]]:
    """Calls each rival in turn, `rounds` times over, so that drift falls on all of them alike."""
    results: dict[str, list[Result]] = {name: [] for name in rivals}
    for _ in range(rounds):
        for name, rival in rivals.items():
            results[name].append(rival())
    return results


@contextmanager
def mounted(source: Path, mountpoint: Path, options: str = "nolocks") -> Iterator[Path]:
    mountpoint.mkdir(exist_ok=True)
    run(RANKFS, source, mountpoint, "-o", options)
    try:
        yield mountpoint
    finally:
        run("fusermount3", "-uz", mountpoint)


@contextmanager
def served(source: Path, mountpoint: Path, *options: str) -> Iterator[Path]:
    """Mounts in the foreground with 1,024 descriptors, and gives the server's folder in /proc."""
    mountpoint.mkdir(exist_ok=True)
    command = ["prlimit", "--nofile=1024", str(RANKFS), "-f", "-onolocks,log_level=error", *options]
    with subprocess.Popen([*command, source, mountpoint]) as server:
        try:
            while server.poll() is None and not os.path.ismount(mountpoint):
                time.sleep(0.001)
            yield Path(f"/proc/{server.pid}")
        finally:
            server.terminate()
            server.wait(TIMEOUT)


@contextmanager
def tracer(*prefix: object) -> Iterator[tuple[int, Ask]]:
    """The tests' tracer: its pid, and a function that gives it a command."""
    command = [str(word) for word in (*prefix, BUILD / "tests/programs/tracer")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def ask(line: str) -> None:
            assert process.stdin and process.stdout
            process.stdin.write(f"{line}\n".encode())
            process.stdin.flush()
            assert process.stdout.readline() == b"0\n"

        yield process.pid, ask


def status_number(process: Path, field: str) -> int:
    lines = (process / "status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))


def peak_megabytes(process: Path) -> float:
    return status_number(process, "VmHWM") * 1024 / 1e6


def first_read(source: Path, mountpoint: Path, name: str = "diagnosis") -> float:
    """The time to read a file on a new mount."""
    with mounted(source, mountpoint):
        return timed("cat", mountpoint / name)
