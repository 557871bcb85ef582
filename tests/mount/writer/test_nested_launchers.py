"""One launch is one run and two are two, also when launchers nest, restart or look alike."""

import os

import pytest
from harness import Cat, run
from test_launchers import open_together, pids_by_run, start


def step(number, tasks=1):
    return {
        "SLURM_JOB_ID": 77,
        "SLURM_STEP_ID": number,
        "SLURM_PROCID": 0,
        "SLURM_STEP_NUM_TASKS": tasks,
    }


def torchrun(rank, hosts, size=4, **more):
    return {
        "RANK": rank,
        "WORLD_SIZE": size,
        "GROUP_WORLD_SIZE": hosts,
        "LOCAL_WORLD_SIZE": size // hosts,
        "MASTER_ADDR": "127.0.0.1" if hosts == 1 else "node0",
        "MASTER_PORT": 29500,
        "TORCHELASTIC_RUN_ID": "none",
        "TORCHELASTIC_RESTART_COUNT": 0,
        **more,
    }


def script(rank, size=4):
    return {"RANK": rank, "WORLD_SIZE": size, "MASTER_ADDR": "node0", "MASTER_PORT": 29500}


def intel_mpi(rank, uuid="a"):
    return {"PMI_RANK": rank, "PMI_SIZE": 4, "I_MPI_HYDRA_UUID": uuid}


def start_under(tracer, source, prefix, env):
    words = {name: str(value) for name, value in {**env, "RANKFS_DIR": source}.items()}
    return tracer(env=words, prefix=prefix)


def on_host(name):
    """A prefix for a command that believes itself to be on another host."""
    prefix = ["unshare", "--user", "--map-root-user", "--uts"]
    if run(*prefix, "true", check=False).returncode:
        pytest.skip("user namespaces cannot be made here")
    return [*prefix, "sh", "-c", f'hostname {name} && exec "$@"', "-"]


def assert_runs(source, *launches):
    expected = [[rank.pid for rank in launch] for launch in launches]
    assert sorted(pids_by_run(source).values()) == sorted(expected)


@pytest.mark.parametrize("name", [{}, {"RANKFS_RUN": "mine"}], ids=["unnamed", "named"])
@pytest.mark.parametrize("launcher", [lambda rank: torchrun(rank, 2), script, intel_mpi])
def test_a_job_that_takes_a_slurm_step_for_each_host_is_one_run(launcher, name, tracer, source):
    ranks = [start(tracer, source, {**step(n // 2), **launcher(n), **name}) for n in range(4)]
    open_together(ranks)
    assert_runs(source, ranks)


def test_steps_that_know_nothing_of_each_other_are_one_run_if_they_share_a_name(tracer, source):
    names = [{name: str(value) for name, value in step(n).items()} for n in range(2)]
    ranks = [tracer(source, n, 2, env={**names[n], "RANKFS_RUN": "mine"}) for n in range(2)]
    assert_runs(source, ranks)


def test_one_step_that_starts_every_hosts_torchrun_names_the_run(tracer, source):
    open_together([start(tracer, source, {**step(3, 2), **torchrun(n, 2)}) for n in range(4)])
    assert os.listdir(source) == ["slurm-77.3"]


def open_halves_crosswise(first, second):
    """Only what the ranks know of their launches can then keep the two apart."""
    for ranks in first[:2], second[2:], second[:2], first[2:]:
        open_together(ranks)


def test_two_intel_mpi_jobs_at_once_are_two_runs(tracer, source):
    jobs = [[start(tracer, source, intel_mpi(n, uuid)) for n in range(4)] for uuid in "ab"]
    open_halves_crosswise(*jobs)
    assert_runs(source, *jobs)


def test_two_default_torchrun_jobs_on_one_host_are_two_runs(tracer, source):
    def worker(job, rank):
        errors = f"/tmp/torchelastic_{job}/none_{job}/attempt_0/{rank}/error.json"
        return start(tracer, source, torchrun(rank, 1, TORCHELASTIC_ERROR_FILE=errors))

    jobs = [[worker(job, rank) for rank in range(4)] for job in "ab"]
    open_halves_crosswise(*jobs)
    assert_runs(source, *jobs)


@pytest.mark.parametrize(
    "launcher", [lambda n: torchrun(n, 1), lambda n: {**script(n), "MASTER_ADDR": "localhost"}]
)
def test_jobs_that_meet_at_localhost_on_different_hosts_are_two_runs(launcher, tracer, source):
    jobs = [
        [start_under(tracer, source, on_host(host), launcher(n)) for n in range(4)]
        for host in ["n0", "n1"]
    ]
    open_halves_crosswise(*jobs)
    assert_runs(source, *jobs)


@pytest.mark.parametrize("elsewhere", [False, True], ids=["same-host", "other-host"])
def test_a_restart_does_not_fill_the_gap_that_the_attempt_before_left(elsewhere, tracer, source):
    """Rank 1 fails before it opens its trace, and is the first to open one next time."""
    prefix = on_host("n0") if elsewhere else []
    survivor = start_under(tracer, source, prefix, torchrun(0, 2, size=2))
    open_together([survivor])
    survivor.process.kill()
    survivor.process.wait()

    # Only the host that saw the failure counts the restart.
    again = [
        start(tracer, source, torchrun(n, 2, size=2, TORCHELASTIC_RESTART_COUNT=n)) for n in (0, 1)
    ]
    open_together(again[1:])
    open_together(again[:1])
    assert sorted(pids_by_run(source).values(), key=str) == sorted(
        [[survivor.pid, None], [rank.pid for rank in again]], key=str
    )
    assert Cat(source).states() == ["running", "running"]


@pytest.mark.parametrize("elsewhere", [False, True], ids=["same-host", "other-host"])
def test_a_rank_that_is_started_late_joins_those_that_wait_for_it(elsewhere, tracer, source):
    first = start_under(tracer, source, on_host("n0") if elsewhere else [], script(0, 2))
    open_together([first])
    late = start(tracer, source, script(1, 2))
    open_together([late])
    assert_runs(source, [first, late])


@pytest.mark.parametrize(
    "outer",
    [
        lambda host: {"PMI_RANK": host, "PMI_SIZE": 2, "PMI_JOBID": 1},
        lambda host: {"OMPI_COMM_WORLD_RANK": host, "OMPI_COMM_WORLD_SIZE": 2, "PMIX_NAMESPACE": 1},
    ],
    ids=["pmi", "open-mpi"],
)
def test_a_launcher_that_mpirun_starts_on_each_host_gives_the_ranks(outer, tracer, source):
    ranks = [start(tracer, source, {**outer(n // 2), **script(n)}) for n in range(4)]
    open_together(ranks)
    assert_runs(source, ranks)


def test_mpirun_gives_the_ranks_if_it_has_only_inherited_rank_and_world_size(tracer, source):
    def under_mpirun(rank):
        """The shell stays, as the launcher that has RANK and not yet PMI_RANK."""
        return ["sh", "-c", f'PMI_RANK={rank} PMI_SIZE=2 PMI_JOBID=1 "$@"; exit', "-"]

    ranks = [start_under(tracer, source, under_mpirun(n), script(0, 1)) for n in range(2)]
    open_together(ranks)
    assert len(os.listdir(source)) == 1
    assert Cat(source).states() == ["running", "running"]
