"""Real Slurm jobs of an ordinary user, on two nodes."""

import pytest
from cluster import SOLVER_DIAGNOSIS, SOURCE
from harness import wait_for
from slurm import LOCK, Slurm

pytestmark = pytest.mark.parametrize("cluster", ["glusterfs"], indirect=True)

PLUGINS = {"mpich": "pmi2", "openmpi": "pmix"}


@pytest.fixture
def slurm(cluster):
    return Slurm(cluster)


def srun(mpi, program, *options):
    return f"srun --mpi={PLUGINS[mpi]} rankfs-run -d {SOURCE} {' '.join(options)} {program}"


def submit_hanging_job(slurm, job, solver, mpi, *options):
    number = slurm.submit(srun(mpi, solver(mpi), "-t", "2"), *options)
    job.await_states(*["stalled"] * 4)
    return number


def check_post_mortem(job):
    job.await_states(*["dead"] * 4)
    assert job.await_verdict("deadlock") == SOLVER_DIAGNOSIS
    assert "blocked in MPI_Waitall at solver.c:" in job.text("dumps/rank3.txt")
    assert [job.events(rank)[-1]["name"] for rank in range(4)] == ["MPI_Allreduce"] * 3 + [
        "MPI_Waitall"
    ]


# Between hosts, MPICH 4.0 with UCX over TCP often hangs in MPI_Finalize, traced or not.
@pytest.mark.parametrize("mpi, nodes", [("mpich", 1), ("openmpi", 2)])
def test_each_step_is_its_own_run(slurm, job, solver, mpi, nodes):
    script = "; ".join(srun(mpi, f"{solver(mpi)} {steps}") for steps in [2, 3])
    number = slurm.submit(script, f"--nodes={nodes}", "--overcommit")
    slurm.await_end(number, "COMPLETED")

    for step, steps in enumerate([2, 3]):
        job.write("control/run", f"slurm-{number}.{step}")
        job.await_states(*["complete"] * 4)
        assert len({rank["host"] for rank in job.ranks()}) == nodes
        for rank in range(4):
            calls = [event["name"] for event in job.events(rank) if event["ph"] == "B"]
            assert calls.count("MPI_Allreduce") == steps


@pytest.mark.parametrize("mpi", PLUGINS)
def test_mpirun_inside_an_allocation_is_one_run(slurm, job, solver, mpi):
    slurm.submit(f"mpirun.{mpi} -np 4 --bind-to none rankfs-run -d {SOURCE} -t 2 {solver(mpi)}")
    job.await_states(*["stalled"] * 4)
    assert job.await_verdict("deadlock") == SOLVER_DIAGNOSIS
    assert len(slurm.run("ls", "-A", SOURCE).stdout.split()) == 1


@pytest.mark.parametrize("mpi", PLUGINS)
def test_a_cancelled_job_keeps_its_diagnosis(slurm, job, solver, mpi):
    number = submit_hanging_job(slurm, job, solver, mpi)
    slurm.run("scancel", number)
    slurm.await_end(number, "CANCELLED")
    check_post_mortem(job)


@pytest.mark.slow
def test_a_job_killed_at_its_time_limit_keeps_its_diagnosis(slurm, job, solver):
    number = submit_hanging_job(slurm, job, solver, "openmpi", "--time=1")
    slurm.await_end(number, "TIMEOUT", timeout=180)
    check_post_mortem(job)


def test_a_hung_job_ends_itself_and_prints_its_diagnosis_once(slurm, job, solver):
    number = slurm.submit(srun("openmpi", solver("openmpi"), "-t", "2", "--abort-after", "5"))
    slurm.await_end(number, "FAILED", timeout=120)
    assert "ExitCode=124:0" in slurm.run("scontrol", "show", "job", number).stdout
    assert slurm.output().count("deadlock: ") == 1 and "solver.c:" in slurm.output()
    check_post_mortem(job)
    assert {rank["host"] for rank in job.ranks()} == {"n0", "n1"}


def test_the_epilog_seals_ranks_that_were_killed_with_their_rankfs_run(cluster, slurm, job, solver):
    number = submit_hanging_job(slurm, job, solver, "mpich")
    for node in cluster.nodes:
        node.run("kill", "-STOP", *node.run("pgrep", "-x", "rankfs-run").stdout.split())
    slurm.run("scancel", "--signal=KILL", number)
    slurm.await_idle()
    check_post_mortem(job)
    for node in cluster.nodes:
        assert "rankfs" not in node.run("ls", "/dev/shm").stdout


def test_a_requeued_job_is_a_new_run(slurm, job, solver):
    number = submit_hanging_job(slurm, job, solver, "mpich", "--requeue")
    slurm.run("scontrol", "requeue", number)
    wait_for(lambda: slurm.state(number) == "PENDING")
    slurm.run("scontrol", "update", f"JobId={number}", "StartTime=now")
    job.await_that(lambda: job.json("status.json")["run"] == f"slurm-{number}.0~2", timeout=180)
    job.await_states(*["stalled"] * 4)


def test_the_prolog_and_epilog_remove_stale_locks_only(cluster, slurm):
    cluster.n0.write(LOCK, "30000")
    cluster.n1.write(LOCK, "1")
    seen = slurm.run("srun", "-N2", "sh", "-c", f"! test -e {LOCK} || hostname").stdout
    assert seen == "n1\n"
    slurm.await_idle()

    number = slurm.submit("sleep 600")
    wait_for(lambda: cluster.n0.run("pgrep", "sleep", check=False).stdout)
    cluster.n0.write(LOCK, cluster.n0.run("pgrep", "sleep").stdout.strip())
    slurm.run("scancel", number)
    slurm.await_end(number, "CANCELLED")
    assert [node.exists(LOCK) for node in cluster.nodes] == [False, True]
