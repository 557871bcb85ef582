"""Ranks find their number and their run from a launcher's environment, and overwrite no other."""

import os

import pytest
from harness import Cat

SLURM = {"SLURM_JOB_ID": "77", "SLURM_STEP_ID": "0", "SLURM_PROCID": "0", "SLURM_NTASKS": "1"}


def open_mpi(rank, launch):
    return {"OMPI_COMM_WORLD_RANK": rank, "OMPI_COMM_WORLD_SIZE": 3, "PMIX_NAMESPACE": launch}


def pmi(rank, launch):
    return {"PMI_RANK": rank, "PMI_SIZE": 3, "PMI_JOBID": launch}


def pals(rank, launch):
    return {"PALS_RANKID": rank, "PALS_APID": f"5c0e-{launch}"}


def pals_with_pmi(rank, launch):
    return {**pals(rank, launch), "PMI_RANK": rank, "PMI_SIZE": 3}


def pmix(rank, launch):
    return {"PMIX_RANK": rank, "PMIX_NAMESPACE": f"prterun-node0-{launch}@1"}


def pmix_in_slurm(rank, launch):
    """The launcher's own host is in the batch script, and each other's daemon is a task of a step."""
    slurm = {"SLURM_JOB_ID": 77, "SLURM_PROCID": 0, "SLURM_NTASKS": 3}
    return {**(srun(rank - 1, launch) if rank else slurm), **pmix(rank, launch)}


def flux_without_pmi(rank, launch):
    return {"FLUX_TASK_RANK": rank, "FLUX_JOB_SIZE": 3, "FLUX_JOB_ID": f"f2Z{launch}"}


def flux_in_batch_jobs(rank, launch):
    """Each batch job is an instance of Flux, whose jobs are numbered by the time since its start."""
    return {"PMI_RANK": rank, "PMI_SIZE": 3, "FLUX_JOB_ID": "f2Z", "FLUX_JOB_ID_PATH": f"/fD{launch}/f2Z"}


def jsrun_in_an_array(rank, launch):
    return {**jsrun(rank, 5), "LSB_JOBINDEX": launch}


def jsrun(rank, launch):
    return {**open_mpi(rank, 1), "JSM_NAMESPACE_RANK": rank, "JSM_NAMESPACE_SIZE": 3, "LSB_JOBID": launch}


def kubeflow(rank, launch):
    return {"RANK": rank, "WORLD_SIZE": 3, "MASTER_ADDR": f"job{launch}-master-0", "MASTER_PORT": 23456}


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
    "launcher",
    [open_mpi, pmi, srun, requeued_srun, torchrun, torchrun_in_slurm, named_by_the_user]
    + [pals, pals_with_pmi, pmix, pmix_in_slurm, flux_without_pmi, flux_in_batch_jobs]
    + [jsrun, jsrun_in_an_array, kubeflow],
)
def test_launches_that_start_at_once_are_runs_of_their_own(launcher, tracer, source):
    launches = [[start(tracer, source, launcher(rank, n)) for rank in range(3)] for n in range(3)]
    open_together([rank for same_number in zip(*launches) for rank in same_number])
    expected = [[rank.pid for rank in launch] for launch in launches]
    assert sorted(pids_by_run(source).values()) == sorted(expected)


@pytest.mark.parametrize("launcher", [pals, pmix])
def test_launches_with_no_size_stay_apart_when_mpi_gives_rank_and_size(launcher, tracer, source):
    order = [(0, 0), (1, 1), (0, 1), (1, 0)]
    pids = [
        tracer(source, rank, 2, env={name: str(value) for name, value in launcher(rank, launch).items()}).pid
        for rank, launch in order
    ]
    assert sorted(pids_by_run(source).values()) == sorted([[pids[0], pids[3]], [pids[2], pids[1]]])


@pytest.mark.parametrize(
    "served", [{}, {"PMIX_RANK": 1, "PMIX_NAMESPACE": "slurm.pmix.77.4"}, {"PALS_RANKID": 1, "PALS_APID": "77.4"}]
)
def test_a_slurm_step_names_its_run(served, tracer, source):
    open_together([start(tracer, source, {**srun(1, 4), **served})])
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
