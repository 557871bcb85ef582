"""Attaching to a hung job beside gdb on each of its ranks."""

import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from frame import RANKFS_CAT, RANKFS_RUN, ROOT, Row, run, timed
from stacks_rows import GDB

RANKS = 64
ROUNDS = 3
MPIRUN = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
NO_SOURCE = ["-iex", "set print frame-info location"]
SHARED_MEMORY = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,vader"}


def rows(scratch: Path) -> Iterator[Row]:
    """Every rank sleeps, as 64 that spin on a small machine would leave gdb no processor."""
    program, source = scratch / "untraced", scratch / "attached"
    run("mpicc.openmpi", "-g", "-O2", ROOT / "tests/programs/mpi/untraced.c", "-o", program)
    command = [*MPIRUN, "-np", str(RANKS), str(program), "everyone"]
    environment = {**os.environ, **SHARED_MEMORY}
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=scratch, env=environment) as job:
        try:
            assert job.stdout and all(job.stdout.readline() for _ in range(RANKS))
            whole = median(timed(RANKFS_RUN, "--attach", job.pid, "-d", source) for _ in range(ROUNDS))
            (group,) = json.loads(run(RANKFS_CAT, source, "stacks.json"))["groups"]
            if len(group["ranks"]) != RANKS:
                raise RuntimeError("some ranks have no stacks")
            pids = [rank["pid"] for rank in json.loads(run(RANKFS_CAT, source, "status.json"))["ranks"]]
            gdb = sum(timed(*GDB, *NO_SOURCE, "-p", pid, env={"DEBUGINFOD_URLS": ""}) for pid in pids)
        finally:
            job.terminate()
    watched = json.loads(run(RANKFS_CAT, source, "runs.json"))["runs"][0]["seconds"]
    detail = f"{whole - watched:.2f} s, besides {watched:g} s of watching, against {gdb:.1f} s"
    yield Row(f"Attach to {RANKS} ranks, against gdb on each", (whole - watched) / gdb, "x", detail, at_most=0.2)
