"""Ranks find their number and their run from a launcher's environment, and overwrite no other."""

import os

import pytest
from harness import Cat

SLURM = {"SLURM_JOB_ID": "77", "SLURM_STEP_ID": "0", "SLURM_PROCID": "0", "SLURM_NTASKS": "1"}


def open_mpi(rank, launch):
    return {"OMPI_COMM_WORLD_RANK": rank, "OMPI_COMM_WORLD_SIZE": 3, "PMIX_NAMESPACE": launch}


def pmi(rank, launch):
    return {"PMI_RANK": rank, "PMI_SIZE": 3, "PMI_JOBID": launch}


def srun(rank, launch):
    return {**SLURM, "SLURM_STEP_ID": launch, "SLURM_PROCID": rank, "SLURM_STEP_NUM_TASKS": 3}


def requeued_srun(rank, launch):
    return {**srun(rank, 0), "SLURM_RESTART_COUNT": launch}


def torchrun(rank, launch):
    return {
        "RANK": rank,
        "WORLD_SIZE": 3,
        "MASTER_ADDR": "node0",
        "MASTER_PORT": 29500,
        "TORCHELASTIC_RUN_ID": "none",
        "TORCHELASTIC_RESTART_COUNT": launch,
    }


def torchrun_in_slurm(rank, launch):
    return {**SLURM, **torchrun(rank, launch)}


def named_by_the_user(rank, launch):
    return {**open_mpi(rank, launch), "RANKFS_RUN": "mine"}


def start(tracer, source, env):
    words = {name: str(value) for name, value in {**env, "RANKFS_DIR": source}.items()}
    return tracer(env=words)


def open_together(ranks):
    for rank in ranks:
        rank.send("open", None, -1, -1)
    assert [rank.answer() for rank in ranks] == [0] * len(ranks)


def pids_by_run(source):
    return {
        name: [row["pid"] for row in Cat(source, f"run={name}").ranks()]
        for name in os.listdir(source)
    }


@pytest.mark.parametrize(
    "launcher", [open_mpi, pmi, srun, requeued_srun, torchrun, torchrun_in_slurm, named_by_the_user]
)
def test_launches_that_start_at_once_are_runs_of_their_own(launcher, tracer, source):
    launches = [[start(tracer, source, launcher(rank, n)) for rank in range(3)] for n in range(3)]
    open_together([rank for same_number in zip(*launches) for rank in same_number])
    expected = [[rank.pid for rank in launch] for launch in launches]
    assert sorted(pids_by_run(source).values()) == sorted(expected)


def test_a_slurm_step_names_its_run(tracer, source):
    open_together([start(tracer, source, srun(1, 4))])
    assert Cat(source).json("status.json")["run"] == "slurm-77.4"
    assert Cat(source).states() == ["missing", "running", "missing"]


@pytest.mark.parametrize("env", [{}, {"RANKFS_RUN": "mine"}])
def test_a_name_that_was_used_gets_a_suffix_and_the_last_run_is_shown(env, tracer, source):
    name = env.get("RANKFS_RUN", "run")
    expected = {}
    for suffix in "", "~2", "~3":
        ranks = [tracer(source, number, 2, env=env) for number in (1, 0)]
        assert [rank.close() for rank in ranks] == [0, 0]
        expected[name + suffix] = [ranks[1].pid, ranks[0].pid]
        assert Cat(source).json("status.json")["run"] == name + suffix
    assert pids_by_run(source) == expected


def test_with_no_launcher_a_rank_does_not_fill_the_gap_in_an_old_run(tracer, source):
    tracer(source, 0, 2).close()
    for path in source.glob("run/*"):
        os.utime(path, (0, 0))
    tracer(source, 1, 2)
    assert sorted(os.listdir(source)) == ["run", "run~2"]


def test_a_run_name_cannot_lead_out_of_the_source(tracer, source):
    tracer(source, env={"RANKFS_RUN": "../a/b\n"})
    assert os.listdir(source) == ["_._a_b_"]


def test_many_ranks_on_a_network_filesystem_agree_on_one_run(tracer, source):
    ranks = [start(tracer, source, {**pmi(rank, 1), "PMI_SIZE": 40}) for rank in range(40)]
    for rank in ranks:
        rank.fault("network")
    open_together(ranks[::-1])
    assert list(pids_by_run(source).values()) == [[rank.pid for rank in ranks]]


def test_with_no_launcher_each_batch_job_has_its_own_run(tracer, source):
    first, second = ({"PBS_JOBID": job} for job in ("1.server", "2.server"))
    ranks = [tracer(source, rank, 2, env=env) for rank, env in [(0, first), (1, second)]]
    ranks += [tracer(source, rank, 2, env=env) for rank, env in [(1, first), (0, second)]]
    pids = [rank.pid for rank in ranks]
    assert pids_by_run(source) == {"run": [pids[0], pids[2]], "run~2": [pids[3], pids[1]]}


def test_with_no_launcher_a_rank_joins_the_run_of_its_sibling(tracer, source):
    under_another_parent = ["sh", "-c", '"$@"; exit', "sh"]
    first = tracer(source, 0, 2)
    tracer(source, 0, 2, prefix=under_another_parent)
    second = tracer(source, 1, 2)
    assert pids_by_run(source)["run"] == [first.pid, second.pid]
