"""A site that traces every Slurm job, set up as docs/clusters.md says."""

import pytest
from cluster import SOLVER_DIAGNOSIS, RemoteMount
from filesystems import SHARED
from slurm import USER, Slurm

pytestmark = pytest.mark.parametrize("cluster", ["glusterfs"], indirect=True)

SCRIPTS = "/usr/local/share/rankfs/slurm"
TRACES = f"{SHARED}/users/{USER}/rankfs"


@pytest.fixture
def slurm(cluster):
    slurm = Slurm(cluster, f"TaskProlog={SCRIPTS}/task-prolog\n")
    cluster.login.run("install", "-d", "-o", USER, f"{SHARED}/users/{USER}")
    for host in cluster.hosts.values():
        host.shell(f"sed 's|=/scratch|={SHARED}/users|' {SCRIPTS}/site >/etc/default/rankfs")
    return slurm


def runs(slurm):
    return slurm.run("ls", "-A", TRACES, check=False).stdout.split()


def test_a_job_that_knows_nothing_of_rankfs_has_its_hang_diagnosed(cluster, slurm, solver):
    slurm.run("mkdir", TRACES)
    job = RemoteMount(cluster.login, TRACES)
    launchers = {"openmpi": "srun --mpi=pmix", "mpich": "mpirun.mpich -np 4 --bind-to none"}
    for count, (mpi, launcher) in enumerate(launchers.items(), 1):
        number = slurm.submit(f"{launcher} {solver(mpi)}")
        job.await_that(lambda: len(job.json("runs.json")["runs"]) == count)
        job.await_states(*["running"] * 4)
        job.write("control/progress_timeout", 2)
        job.await_states(*["stalled"] * 4)
        assert job.await_verdict("deadlock") == SOLVER_DIAGNOSIS
        assert job.text("control/record") == "recent\n"
        job.await_that(lambda: not job.json("stacks.json")["without"])
        assert "solver.c:" in job.text("stacks")
        slurm.run("scancel", number)
        slurm.await_end(number, "CANCELLED")
        job.await_states(*["dead"] * 4)
        assert [job.events(rank)[-1]["name"] for rank in (0, 3)] == ["MPI_Allreduce", "MPI_Waitall"]


def test_other_jobs_are_left_alone_and_old_runs_are_pruned(cluster, slurm, solver):
    number = slurm.submit("srun -n2 echo hello; exit 3")
    slurm.await_end(number, "FAILED")
    assert slurm.output() == "hello\nhello\n"
    assert "ExitCode=3:0" in slurm.run("scontrol", "show", "job", number).stdout

    healthy = f"srun --mpi=pmix {solver('openmpi')} 1"
    slurm.await_end(slurm.submit(healthy, "--export=ALL,RANKFS_SITE=off"), "COMPLETED")
    assert runs(slurm) == []

    number = slurm.submit(f"{healthy} && RANKFS_SITE=off {healthy} && {healthy}")
    slurm.await_end(number, "COMPLETED")
    assert [line.split(":")[0] for line in slurm.output().splitlines()] == ["hottest"] * 3
    assert runs(slurm) == [f"slurm-{number}.0", f"slurm-{number}.2"]

    slurm.run("find", f"{TRACES}/slurm-{number}.0", "-exec", "touch", "-d-15 days", "{}", "+")
    cluster.login.run(f"{SCRIPTS}/prune")
    assert runs(slurm) == [f"slurm-{number}.2"]
