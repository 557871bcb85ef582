"""Real training jobs whose ranks are on two hosts."""

import pytest
from cluster import SOURCE
from harness import RANKFS_RUN, TIMEOUT
from mpi_jobs import Job
from pytorch_jobs import ANSWERS, SCRIPTS, await_answer, pytorch_prefix
from slurm import Slurm

pytestmark = pytest.mark.parametrize("cluster", ["glusterfs"], indirect=True)

TRAIN = SCRIPTS / "train.py"
ENDING = ["raise", "slow", "healthy"]
VARIABLES = ["env", "OMP_NUM_THREADS=1", "GLOO_SOCKET_IFNAME=eth0", "TMPDIR=/dev/shm"]


def torchrun(host_number, port, *program):
    command = [*VARIABLES, RANKFS_RUN, "-d", SOURCE, "-t", "1", pytorch_prefix() / "bin/python"]
    command += ["-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=2"]
    command += [f"--node-rank={host_number}", "--master-addr=n0", f"--master-port={port}"]
    return [*command, *program]


def await_runs(job, count):
    job.await_that(lambda: len(job.json("runs.json")["runs"]) == count, timeout=180)


def test_every_case_of_a_training_job_gets_its_answer(cluster, job):
    """One cluster serves them all, as making it takes longer than a case does."""
    for count, case in enumerate(ANSWERS, 1):
        commands = [
            [*node.prefix, *torchrun(number, 29500 + count, TRAIN, case)]
            for number, node in enumerate(cluster.nodes)
        ]
        with Job(commands[0], {}, None) as first, Job(commands[1], {}, None) as second:
            await_runs(job, count)
            if case in ENDING:
                assert bool(second.wait(3 * TIMEOUT).returncode) == (case == "raise"), case
                first.wait()
            await_answer(job, case)
        await_answer(job, case)
        assert [rank["host"] for rank in job.ranks()] == ["n0", "n0", "n1", "n1"]


def test_one_srun_for_each_host_around_torchrun_is_one_run(cluster, job):
    """As root, since the tests' PyTorch may lie where no one else can read it."""
    Slurm(cluster)
    steps = [
        " ".join(map(str, ["srun", "-N1", "-n1", f"-wn{n}", *torchrun(n, 29500, TRAIN, "loader"), "&"]))
        for n in range(2)
    ]
    sbatch = ["sbatch", "--nodes=2", "--ntasks=2", "--output=/dev/shm/job.out", "--chdir=/"]
    cluster.login.run(*sbatch, "--wrap", " ".join([*steps, "wait"]))
    await_runs(job, 1)
    await_answer(job, "loader")
    assert len(cluster.login.run("ls", "-A", SOURCE).stdout.split()) == 1


def test_ranks_that_are_late_to_start_take_their_provisional_traces_places_in_one_run(cluster, job):
    """Their pauses straddle the moment at which rankfs-run opens a trace in their stead."""
    for count, pauses in enumerate([[0.6, 0.7, 0.8, 0.9], [1.5, 0, 1, 0.7], [0.8, 3, 0, 2]], 1):
        script = f"""import os, time, torch.distributed as dist
time.sleep({pauses}[int(os.environ["RANK"])])
dist.init_process_group("gloo")
dist.barrier()
dist.destroy_process_group()"""
        words = ["--no-python", pytorch_prefix() / "bin/python", "-c", script]
        first, second = (
            [*node.prefix, *torchrun(number, 29500 + count, *words)]
            for number, node in enumerate(cluster.nodes)
        )
        with Job(first, {}, None) as one, Job(second, {}, None) as other:
            assert (one.wait(3 * TIMEOUT).returncode, other.wait().returncode) == (0, 0)
        job.await_states(*["complete"] * 4)
        assert len(job.json("runs.json")["runs"]) == count
