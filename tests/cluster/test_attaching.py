"""Attaching to a Slurm job on two nodes, which was started without rankfs."""

import pytest
from cluster import SOURCE, RemoteCat
from harness import ROOT, run, site_matching, wait_for
from slurm import USER, Slurm

pytestmark = pytest.mark.parametrize("cluster", ["glusterfs"], indirect=True)

PROGRAM = ROOT / "tests/programs/mpi/untraced.c"


def test_the_hosts_of_a_hung_job_make_one_run_and_one_diagnosis(cluster, folder):
    slurm = Slurm(cluster)
    run("mpicc.openmpi", "-g", "-O2", "-o", folder / "untraced", PROGRAM)
    number = slurm.submit(f"srun --mpi=pmix --chdir=/dev/shm {folder}/untraced fifo")
    output = ["cat", "/dev/shm/job.out"]
    wait_for(lambda: cluster.n0.run(*output, check=False).stdout.count("ready") == 4, timeout=60)
    line, barrier = (site_matching(PROGRAM, rf"/\* {mark} \*/") for mark in ("fifo", "barrier"))
    view = RemoteCat(cluster.login)

    # First with a task for each rank, which is srun's default, and then with one for each host.
    for count, tasks in enumerate([["--ntasks=4"], ["--ntasks=2", "--ntasks-per-node=1"]], 1):
        srun = ["srun", "--overlap", f"--jobid={number}", "--nodes=2", *tasks]
        result = slurm.run(*srun, "rankfs-run", "--attach", "all", "-d", SOURCE, check=False)
        assert result.returncode == 3, result.stdout + result.stderr
        assert len(view.json("runs.json")["runs"]) == count
        assert view.text("diagnosis").startswith(result.stdout)
        assert f'rank 1 is blocked in open("input.fifo") at {line}' in result.stdout
        assert f"ranks 0 and 2-3 wait in MPI_Barrier at {barrier}" in result.stdout
        hosts = [rank["host"] for rank in view.json("resources.json")["ranks"]]
        assert hosts == ["n0", "n0", "n1", "n1"]

    # Slurm's daemon starts the tasks, and yet the pid of srun leads to those on its own host.
    pid = cluster.n0.run("pgrep", "--oldest", "-x", "srun").stdout.strip()
    become = ["setpriv", f"--reuid={USER}", f"--regid={USER}", "--init-groups"]
    result = cluster.n0.run(*become, "rankfs-run", "--attach", pid, "-d", SOURCE, check=False)
    assert result.returncode == 3 and line in result.stdout, result.stdout + result.stderr
    assert "ranks 2 and 3 were not watched" in result.stdout
    assert slurm.state(number) == "RUNNING"
