"""What tracing costs an MPI job: a ping-pong beside EZTrace, then LAMMPS and hpcc."""

import re
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import median, stdev

from frame import PROGRAMS, RANKFS_RUN, ROOT, Row, interleave, run

ROUND_TRIPS = 200_000
PINGPONG_ROUNDS = 21
APPLICATION_ROUNDS = 9
HPCC_ORDER = 1200
MPIS = {"mpich": "MPICH", "openmpi": "Open MPI"}
AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}

# The system of LAMMPS's melt example, 4,000 Lennard-Jones atoms, for ten times its steps.
MELT = """
units lj
lattice fcc 0.8442
region box block 0 10 0 10 0 10
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 3.0 87287 loop geom
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0 2.5
neigh_modify every 20 delay 0 check no
fix 1 all nve
run 2500
"""

Tracer = Sequence[object]


def rankfs(*options: object) -> Tracer:
    return [RANKFS_RUN, "-d", "traces/rankfs", *options]


RECORDINGS = {f"record={record}": rankfs("--record", record) for record in ("recent", "all")}


def launch(scratch: Path, mpi: str, tracer: Tracer, *command: object) -> str:
    """Runs two ranks, each on a core of its own, and throws their traces away."""
    (scratch / "traces").mkdir()
    try:
        launcher = [f"mpirun.{mpi}", "-np", 2, "-bind-to", "hwthread"]
        launcher += ["--use-hwthread-cpus"] if mpi == "openmpi" else []
        return run(*launcher, *tracer, *command, env=AS_ROOT, cwd=scratch)
    finally:
        shutil.rmtree(scratch / "traces")


def number_after(label: str, text: str) -> float:
    found = re.search(rf"{label} ([0-9.]+)", text)
    if not found:
        raise RuntimeError(f"no {label!r} in:\n{text}")
    return float(found[1])


def pingpong(scratch: Path, mpi: str, tracer: Tracer) -> float:
    output = launch(scratch, mpi, tracer, PROGRAMS / f"pingpong_{mpi}", ROUND_TRIPS)
    return number_after("pingpong", output)


def lammps(scratch: Path, tracer: Tracer) -> float:
    (scratch / "in.melt").write_text(MELT)
    output = launch(scratch, "openmpi", tracer, "lmp", "-in", "in.melt", "-log", "none")
    return number_after("Loop time of", output)


def hpcc(scratch: Path, tracer: Tracer) -> float:
    """hpcc does not time itself as a whole, so this includes starting and ending."""
    lines = (ROOT / "tests/fixtures/hpccinf.txt").read_text().splitlines()
    lines[5] = str(HPCC_ORDER)
    (scratch / "hpccinf.txt").write_text("\n".join(lines) + "\n")
    start = time.perf_counter()
    launch(scratch, "openmpi", tracer, "hpcc")
    return time.perf_counter() - start


def ratios(times: Sequence[float], bare: Sequence[float]) -> list[float]:
    """Each round's own ratio, as the machine changes from one round to the next."""
    return [traced / untraced for traced, untraced in zip(times, bare)]


def pingpong_rows(scratch: Path, mpi: str) -> Iterator[Row]:
    tracers: dict[str, Tracer] = {
        "bare": [],
        **RECORDINGS,
        "level 0": rankfs("-l", 0),
        "a bare wrapper": ["env", f"LD_PRELOAD={PROGRAMS}/bare_wrapper_{mpi}.so"],
        "EZTrace": ["eztrace", "-o", "traces", "-t", mpi],
    }
    targets = {"record=recent": 1.25, "record=all": 1.5, "level 0": 1.1, "a bare wrapper": None, "EZTrace": None}
    rivals = {name: partial(pingpong, scratch, mpi, tracer) for name, tracer in tracers.items()}
    times = interleave(rivals, PINGPONG_ROUNDS)
    for name, target in targets.items():
        yield Row(
            f"8-byte ping-pong on {MPIS[mpi]}, {name} against bare",
            median(ratios(times[name], times["bare"])),
            "x",
            f"{median(times[name]):.0f} ns against {median(times['bare']):.0f} ns",
            at_most=target,
        )
    ours, least = (
        median(traced - bare for traced, bare in zip(times[name], times["bare"]))
        for name in ("record=recent", "a bare wrapper")
    )
    work = f"What recent adds to a hop on {MPIS[mpi]}, against what that wrapper adds"
    yield Row(work, ours / max(least, 1), "x", f"{ours:.0f} ns against {least:.0f} ns", at_most=1.7)


def application_rows(name: str, measure: Callable[[Tracer], float]) -> Iterator[Row]:
    """The target is 1%, or the noise: two standard errors of what bare measures against bare."""
    tracers: dict[str, Tracer] = {"bare": [], **RECORDINGS, "bare again": []}
    rivals = {rival: partial(measure, tracer) for rival, tracer in tracers.items()}
    times = interleave(rivals, APPLICATION_ROUNDS)
    noise = 2 * stdev(ratios(times["bare again"], times["bare"])) / APPLICATION_ROUNDS**0.5
    for record in RECORDINGS:
        traced, bare = times[record], times["bare"]
        yield Row(
            f"{name} on 2 ranks, {record} against bare",
            median(ratios(traced, bare)),
            "x",
            f"{median(traced):.2f} s against {median(bare):.2f} s, noise {noise:.1%}",
            at_most=round(1 + max(0.01, noise), 3),
        )


def rows(scratch: Path) -> Iterator[Row]:
    for mpi in MPIS:
        yield from pingpong_rows(scratch, mpi)
    yield from application_rows("LAMMPS melt", partial(lammps, scratch))
    yield from application_rows("hpcc", partial(hpcc, scratch))
