"""What sampling costs a job that computes, beside perf and py-spy, and what a longer run adds.

Each job has one processor for all its processes, and is set against one that is not traced at all.
SAMPLING_SECONDS shortens the minute, for a quick look. The targets of time do not hold then, since
a run's first seconds have the most samples.
"""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

from frame import BUILD, RANKFS_RUN, ROOT, TIMEOUT, Row, run, status_number

SECONDS = float(os.environ.get("SAMPLING_SECONDS", 60))
STEPS = 600
HERE = Path(__file__).parent
PROCESSORS = sorted(os.sched_getaffinity(0))[:2]
MPICH = ["mpirun.mpich", "-np", "1"]
OPEN_MPI = [
    *("mpirun.openmpi", "--allow-run-as-root", "--bind-to", "none", "-np", "1"),
    *("--mca", "pml", "ob1", "--mca", "btl", "self"),
]

Words = Sequence[object]


def start(processor: int, command: Words, folder: Path) -> "subprocess.Popen[bytes]":
    words = [str(word) for word in ("timeout", TIMEOUT, "taskset", "-c", processor, *command)]
    return subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL)


def processor_seconds(processor: int, command: Words, scratch: Path) -> float:
    """Of the command and every process below it."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        job = start(processor, command, Path(folder))
        _, job.returncode, usage = os.wait4(job.pid, 0)
    if job.returncode:
        raise RuntimeError(f"{command} failed")
    return float(usage.ru_utime + usage.ru_stime)


def compare(scratch: Path, rivals: Mapping[str, Words]) -> dict[str, float]:
    """The mean processor time of each. It runs once on each processor, beside another rival."""
    commands = list(rivals.values())

    def run_all(turn: int) -> list[float]:
        order = [(number + turn) % len(commands) for number in range(len(commands))]
        seconds = {each: processor_seconds(PROCESSORS[turn], commands[each], scratch) for each in order}
        return [seconds[number] for number in sorted(seconds)]

    with ThreadPoolExecutor() as pool:
        return dict(zip(rivals, map(mean, zip(*pool.map(run_all, range(len(PROCESSORS)))))))


def cost_rows(scratch: Path, language: str, launcher: Words, program: Words, peer: Words) -> Iterator[Row]:
    work = [*program, SECONDS, STEPS]
    name = Path(str(peer[0])).name
    seconds = compare(
        scratch,
        {
            "bare": [*launcher, *work],
            "": [*launcher, RANKFS_RUN, *work],
            ", perf forbidden": [BUILD / "tests/programs/without_perf", *launcher, RANKFS_RUN, *work],
            name: [*launcher, *peer, "--", *work],
        },
    )
    bare, theirs = seconds.pop("bare"), seconds.pop(name)
    for way, ours in seconds.items():
        yield Row(
            f"{SECONDS:g} s of computing in {language}{way}, against untraced",
            ours / bare,
            "x",
            f"{ours:.3f} s against {bare:.3f} s of processor time, or {ours / bare - 1:+.2%}",
            at_most=1.005,
        )
        detail = f"{ours - bare:.3f} s against {theirs - bare:.3f} s"
        yield Row(f"  as a share of what {name} adds", (ours - bare) / (theirs - bare), "x", detail, at_most=0.25)


@dataclass
class Footprint:
    memory: int  # the sum of the peaks of the rank, rankfs-run and the sampler
    sampler_memory: int
    stored: int
    stored_samples: int


def family(pid: int) -> Iterator[Path]:
    process = Path(f"/proc/{pid}")
    yield process
    for child in (process / f"task/{pid}/children").read_text().split():
        yield from family(int(child))


def footprint(processor: int, program: Path, seconds: float, scratch: Path) -> Footprint:
    folder, peaks = Path(tempfile.mkdtemp(dir=scratch)), {}
    job = start(processor, [*MPICH, RANKFS_RUN, "--record", "recent", program, seconds, STEPS], folder)
    while job.poll() is None:
        with suppress(OSError, StopIteration):  # a process may end at any moment
            for process in family(job.pid):
                peaks[(process / "comm").read_text().strip()] = status_number(process, "VmHWM") * 1024
        time.sleep(0.1)
    return Footprint(
        sum(peaks[name] for name in (program.name, "rankfs-run", "rankfs-sampler")),
        peaks["rankfs-sampler"],
        sum(path.stat().st_size for path in folder.glob("*/*/*")),
        sum(path.stat().st_size for path in folder.glob("*/*/*.samples")),
    )


def growth_rows(scratch: Path, program: Path) -> Iterator[Row]:
    """A log of all events grows with any run, so these keep the recent ones, of as many calls."""
    short, long = (footprint(PROCESSORS[0], program, SECONDS * each, scratch) for each in (0.2, 2))
    for work, field in [
        ("Memory of a rank and its rankfs-run", "memory"),
        ("  of the sampler alone", "sampler_memory"),
        ("Bytes in SOURCE", "stored"),
        ("  of the samples alone", "stored_samples"),
    ]:
        before, after = getattr(short, field), getattr(long, field)
        detail = f"{after / 1e3:,.0f} kB after {SECONDS * 2:g} s against {before / 1e3:,.0f} kB"
        yield Row(f"{work}, for a run ten times as long", after / before, "x", detail, at_most=1.2)


def rows(scratch: Path) -> Iterator[Row]:
    program = scratch / "computing"
    run("mpicc.mpich", "-g", "-O2", "-D_GNU_SOURCE", f"-I{ROOT}/core", HERE / "computing.c", "-o", program)
    py_spy = Path(run(ROOT / "scripts/conda", "py-spy", "py-spy=0.4.2").strip()) / "bin/py-spy"
    perf = ["perf", "record", "--quiet", "--no-buildid-cache", "-o", "perf.data", "--call-graph", "dwarf"]
    python = ["/usr/bin/python3", HERE / "computing.py"]
    yield from cost_rows(scratch, "C", MPICH, [program], perf)
    yield from cost_rows(scratch, "Python", OPEN_MPI, python, [py_spy, "record"])
    yield from growth_rows(scratch, program)
