"""Tracing changes nothing about a PyTorch job."""

import pytest
from harness import Cat, mentions_rankfs
from mpi_jobs import Job
from pytorch_jobs import ENVIRONMENT, GLOO, SCRIPTS, each_backend, finish, python_command, pytorch_prefix
from verdicts import verdict

KINDS = ["ddp", "compiled", "fsdp", "mesh", "pipeline"]


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["gloo", "gloo-by-hooks"])
def test_healthy_jobs_end_with_the_same_weights_and_raise_no_alarm(source, backend):
    bare = finish(None, 4, "healthy.py", *KINDS)
    traced = finish(source, 4, "healthy.py", *KINDS, options=[], backend=backend)
    assert len(bare.stdout.splitlines()) == 4 * len(KINDS)
    assert sorted(traced.stdout.splitlines()) == sorted(bare.stdout.splitlines())
    view = Cat(source)
    assert verdict(view)[0] == "ok", view.text("diagnosis")
    assert view.states() == ["complete"] * 4
    begun = [each for each in view.events(1) if each["ph"] != "E"]
    seen = {(each["name"], each["args"].get("group")) for each in begun}
    assert seen >= {
        ("gloo:all_gather", "mesh_dp"),
        ("gloo:reduce_scatter", "mesh_dp"),
        ("gloo:all_reduce", "mesh_tp"),
        ("gloo:send", "default"),
        ("gloo:recv", "default"),
    }
    assert ("unseen", None) not in seen


@each_backend(*GLOO)
def test_a_rank_may_fork_start_again_and_exit_with_work_under_way(source, backend):
    env = {"TORCH_FR_BUFFER_SIZE": "3"}
    result = finish(source, 2, "lifecycle.py", env=env, backend=backend)
    assert result.stdout.count("recorder 3 True\n") == 2
    assert mentions_rankfs(result.stderr) == (backend == "gloo-by-hooks")
    runs = [each["run"] for each in Cat(source).json("runs.json")["runs"]]
    views = [Cat(source, f"run={name}") for name in runs]
    assert [len(view.ranks()) for view in views] == [2, 2]
    assert [verdict(view)[0] for view in views] == ["ok", "ok"]
    calls = [each for view in views for each in view.json("profile.json")["calls"]]
    assert sorted(each["count"] for each in calls if each["name"] == "gloo:all_reduce") == [2, 600]


@pytest.mark.slow
def test_mpi4py_beside_torch_is_one_rank(source):
    launcher = [pytorch_prefix("pytorch-2.10") / "bin/mpiexec", "-np", 2]
    command = [*launcher, *python_command(source, "pytorch-2.10"), SCRIPTS / "with_mpi.py", source.parent / "store"]
    with Job(command, ENVIRONMENT, None) as job:
        result = job.wait(timeout=120)
    assert result.returncode == 0, result.stderr
    view = Cat(source)
    assert len(view.json("runs.json")["runs"]) == 1
    assert view.states() == ["complete"] * 2
    begun = [each["name"] for each in view.events(1) if each["ph"] == "B" and each["name"] != "wait"]
    assert begun[1:] == ["init_process_group", "MPI_Barrier", "gloo:barrier", "MPI_Barrier", "MPI_Finalize"]


@pytest.mark.slow
def test_before_pytorch_has_hooks_another_backends_operations_are_counted(source):
    result = finish(source, 2, "other_backend.py", release="pytorch-2.10")
    assert result.stderr.count("rankfs: ") == 1
    assert "rankfs: PyTorch 2.10.0: cannot see the operations of fake; " in result.stderr
    view = Cat(source)
    assert [each["args"]["count"] for each in view.events(1) if each["name"] == "unseen"] == [1, 2, 3]
