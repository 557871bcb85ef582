"""Every test gets hosts of its own, and nothing on them outlives it."""

import fcntl
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from cluster import SOURCE, Cluster, RemoteMount
from filesystems import FILESYSTEMS
from harness import BUILD, ROOT, TIMEOUT, run
from tracer import tracer  # noqa: F401 (a fixture)


def pytest_collection_modifyitems(config, items):
    """Tests that are marked slow run only if -m is given."""
    if not config.option.markexpr:
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("RANKFS_", "SLURM_", "XDG_"))]:
        monkeypatch.delenv(name)


@pytest.fixture
def folder():
    """Like tmp_path, but other users can look into it."""
    path = Path(tempfile.mkdtemp(prefix="rankfs-cluster."))
    path.chmod(0o755)
    yield path
    shutil.rmtree(path)


@pytest.fixture(scope="session")
def packages():
    """What ./run package makes of the last commit. It is made once, for all workers."""
    out = BUILD / "packages" / run("git", "-C", ROOT, "rev-parse", "HEAD").stdout.strip()
    out.parent.mkdir(exist_ok=True)
    with (out.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not list(out.glob("*.deb")):
            run(ROOT / "run", "package", out, timeout=1800)
    return out


@pytest.fixture(
    params=[
        pytest.param(name, marks=[] if name in ["glusterfs", "nfs4"] else [pytest.mark.slow])
        for name in FILESYSTEMS
    ]
)
def cluster(request, folder):
    cluster = Cluster(folder, FILESYSTEMS[request.param])
    yield cluster
    cluster.destroy()


@pytest.fixture
def job(cluster):
    """The login host's mount of the cluster's SOURCE."""
    return RemoteMount(cluster.login)


@pytest.fixture
def solver(folder):
    """solver(mpi) compiles the demo's job, in which rank 3 hangs on rank 2's wrong tag."""

    def build(mpi):
        run(f"mpicc.{mpi}", "-g", "-o", folder / "solver", ROOT / "examples/solver.c")
        return folder / "solver"

    return build


@pytest.fixture
def spawn():
    """spawn(*command) starts a process group, which is killed when the test ends."""
    processes = []

    def start(*command, **options):
        words = [str(word) for word in command]
        processes.append(
            subprocess.Popen(words, stdin=subprocess.DEVNULL, start_new_session=True, **options)
        )
        return processes[-1]

    yield start
    for process in processes:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait(TIMEOUT)


@pytest.fixture
def start(cluster, tracer):
    """start(host, rank, size) gives a Tracer with an open trace in the cluster's SOURCE.

    With source=None it is not yet open. Its returned() does not work, as hosts share no memory.
    """
    drop_counts = ["bash", "-c", 'exec "${@:1:$#-1}"', "-"]

    def start_rank(host, rank=0, size=1, under=(), source=SOURCE, **env):
        prefix = [*drop_counts, *host.prefix, *under]
        return tracer(source, rank, size, prefix=prefix, env={"RANKFS_RUN": "job", **env})

    return start_rank
