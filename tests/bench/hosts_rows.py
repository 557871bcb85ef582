"""What storing by host saves: the files of a hung job, and a cold diagnosis against format 2."""

import importlib
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from frame import PROGRAMS, RANKFS, RANKFS_CAT, RANKFS_RUN, ROOT, Row, first_read, interleave, run

HUNG_RANKS, LOCAL_RANKS, NFS_RANKS = 16, 100_000, 4096
ROUNDS = 3

# Each rank has a state, stacks and a few events.
FORMATS = {"3": ["hang", "stacks", "recent"], "2": ["hang", "stacks", "format=2"]}


def files_row(scratch: Path) -> Row:
    solver, source = scratch / "solver", scratch / "hung"
    run("mpicc.mpich", "-g", "-o", solver, ROOT / "examples/solver.c")
    options = ["-d", str(source), "--record", "recent", "-t", "2", "--abort-after", "8"]
    command = ["mpirun.mpich", "-np", str(HUNG_RANKS), str(RANKFS_RUN), *options, str(solver)]
    subprocess.run(command, capture_output=True, timeout=300, check=False)
    if json.loads(run(RANKFS_CAT, source, "diagnosis.json"))["verdict"] != "deadlock":
        raise RuntimeError("the job did not hang")
    names = sorted(path.suffix if "host-" in path.name else path.name for path in source.glob("*/*"))
    return Row(f"Files of a hung job of {HUNG_RANKS} ranks on one host, recent", len(names), "", " ".join(names), 6 + 4)


def ratio_row(work: str, times: dict[str, list[float]]) -> Row:
    new, old = (median(times[name]) for name in FORMATS)
    return Row(work, new / old, "x", f"{new:.2f} s against {old:.1f} s", at_most=0.1)


def read_cold(source: Path, mountpoint: Path) -> float:
    """The files' contents leave the cache. Their inodes stay, which spares format 2 the more."""
    for path in source.glob("*/*"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return first_read(source, mountpoint)


def local_row(scratch: Path) -> Row:
    for name, words in FORMATS.items():
        run(PROGRAMS / "make_job", scratch / name, LOCAL_RANKS, *words)
    run("sync", "-f", scratch)
    times = interleave({name: partial(read_cold, scratch / name, scratch / "mount") for name in FORMATS}, ROUNDS)
    if len({run(RANKFS_CAT, scratch / name, "diagnosis") for name in FORMATS}) != 1:
        raise RuntimeError("the diagnoses differ")
    return ratio_row(f"Cold diagnosis of {LOCAL_RANKS:,} ranks, against format 2", times)


def read_over_nfs(cluster: Any, name: str) -> float:
    """The server and the client have kernels of their own, whose caches are emptied."""
    for host in cluster.server, cluster.login:
        host.shell("sync; echo 3 >/proc/sys/vm/drop_caches")
    cluster.login.start_daemon(RANKFS, f"/mnt/shared/{name}", "/mnt/job", "-o", "nolocks")
    start = time.monotonic()
    text = cluster.login.run("cat", "/mnt/job/diagnosis", timeout=600).stdout
    seconds = time.monotonic() - start
    cluster.login.run("umount", "/mnt/job")
    if not text.startswith("deadlock"):
        raise RuntimeError("the diagnosis is wrong")
    return seconds


def nfs_row(scratch: Path) -> Row:
    sys.path += [str(ROOT / "tests/cluster"), str(ROOT / "tests/mount/support")]
    nfs = importlib.import_module("filesystems").FILESYSTEMS["nfs4"]
    cluster = importlib.import_module("cluster").Cluster(scratch, nfs)
    try:
        for name, words in FORMATS.items():
            cluster.server.run(PROGRAMS / "make_job", f"/mnt/{name}", NFS_RANKS, *words, timeout=600)
        cluster.server.run("chmod", "-R", "a+rX", "/mnt")
        cluster.login.run("mkdir", "/mnt/job")
        times = interleave({name: partial(read_over_nfs, cluster, name) for name in FORMATS}, ROUNDS)
    finally:
        cluster.destroy()
    return ratio_row(f"The same over NFS 4.2, {NFS_RANKS:,} ranks", times)


def rows(scratch: Path) -> Iterator[Row]:
    yield files_row(scratch)
    yield local_row(scratch)
    if os.geteuid() == 0 and shutil.which("linux.uml"):
        yield nfs_row(scratch)
    else:
        print("  NFS is left out: it needs root, and the packages of ./run test cluster")
