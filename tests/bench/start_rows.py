"""What the runs that a folder already holds cost a job that starts there."""

import os
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from frame import RANKFS_RUN, ROOT, Row, interleave, run, timed

OLD_RUNS = 10_000
ROUNDS = 15


def start(program: Path, source: Path, env: dict[str, str]) -> float:
    return timed("mpirun.mpich", "-np", 2, RANKFS_RUN, "-d", source, program, 0, env=env)


def rows(scratch: Path) -> Iterator[Row]:
    program, empty, full = scratch / "solver", scratch / "empty", scratch / "full"
    run("mpicc.mpich", "-O2", ROOT / "examples/solver.c", "-o", program)
    start(program, full, {"RANKFS_RUN": "job"})
    for number in range(2, OLD_RUNS + 1):
        shutil.copytree(full / "job", full / f"job~{number}", copy_function=os.link)
    os.sync()

    for work, env in [("", {}), (" of its own name", {"RANKFS_RUN": "job"})]:
        rivals = {folder.name: partial(start, program, folder, env) for folder in (empty, full)}
        alone, among = (median(times) for times in interleave(rivals, ROUNDS).values())
        yield Row(
            f"Start a job among {OLD_RUNS:,} old runs{work}, against none",
            among / alone,
            "x",
            f"{among * 1000:.1f} ms against {alone * 1000:.1f} ms",
            at_most=1.2,
        )
        shutil.rmtree(empty)
