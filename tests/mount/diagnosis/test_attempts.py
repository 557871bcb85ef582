"""The attempts of one launch share a name, and the diagnosis of each gives the first failure."""

import time

import pytest
from harness import RANKFS_RUN, Cat, run, wait_for
from tracer import tracer  # noqa: F401


def torchrun(restarts, hosts=1, folder="/tmp/torchelastic_a/none_b", port=29500):
    return {
        "RANK": "0",
        "WORLD_SIZE": "1",
        "GROUP_WORLD_SIZE": str(hosts),
        "MASTER_ADDR": "node0",
        "MASTER_PORT": str(port),
        "TORCHELASTIC_RUN_ID": "job",
        "TORCHELASTIC_RESTART_COUNT": str(restarts),
        "TORCHELASTIC_ERROR_FILE": f"{folder}/attempt_{restarts}/0/error.json",
    }


def requeued(restarts):
    step = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "1"}
    return {**step, "SLURM_PROCID": "0", "SLURM_RESTART_COUNT": str(restarts)}


def attempt(tracer, source, env, end, launcher=()):
    """Runs a job of one rank, which closes its trace, or exits with the status `end` without."""
    rank = tracer(source, rank=0, size=1, env=env, prefix=[*launcher, RANKFS_RUN, "-d", source])
    if end:
        rank.end_process(end)
    else:
        rank.close()
        rank.end_process()
    wait_for(lambda: Cat(source).states() in (["dead"], ["complete"]))


def names(source):
    return [each["run"] for each in reversed(Cat(source).json("runs.json")["runs"])]


@pytest.mark.parametrize("launcher", [torchrun, requeued])
def test_every_attempt_gives_the_first_failure(tracer, source, launcher):
    for restarts, end in enumerate([5, 6, 0]):
        attempt(tracer, source, launcher(restarts), end)
    first, *later = names(source)
    assert later == [f"{first}~2", f"{first}~3"]
    original = Cat(source, f"run={first}").json("diagnosis.json")
    assert original["verdict"] == "crashed" and "attempt" not in original

    for number, name, verdict in zip([2, 3], later, ["crashed", "ok"]):
        view = Cat(source, f"run={name}")
        found = view.json("diagnosis.json")
        assert (found["verdict"], found["attempt"]) == (verdict, number)
        told = {key: original[key] for key in ("verdict", "suspects", "summary")}
        assert found["first_failure"] == {"attempt": 1, "run": first, **told}
        assert view.text("diagnosis").splitlines()[1:3] == [
            f"this is attempt {number} of its launch; the first failure was in attempt 1, "
            f"the run {first}:",
            f"  crashed: {original['summary']}",
        ]
        assert view.text("diagnosis").count(first) == 1
        assert Cat(source / name).json("diagnosis.json") == found


def test_an_attempt_that_fewer_may_read_is_not_told_of(tracer, source):
    for restarts, end in enumerate([5, 0]):
        attempt(tracer, source, torchrun(restarts), end)
    (source / names(source)[1]).chmod(0o755)
    assert "first_failure" not in Cat(source).json("diagnosis.json")


def test_a_first_attempt_that_was_deleted_is_not_stood_in_for(tracer, source):
    for restarts, end in enumerate([5, 6, 0]):
        attempt(tracer, source, torchrun(restarts), end)
    run("rm", "-r", source / names(source)[0])
    assert "the first failure that is kept was in attempt 2" in Cat(source).text("diagnosis")


def test_another_launch_with_the_same_name_is_no_attempt(tracer, source):
    name = {"RANKFS_RUN": "mine"}
    attempt(tracer, source, {**torchrun(0), **name}, 5)
    attempt(tracer, source, {**torchrun(1, folder="/tmp/other"), **name}, 0)
    assert names(source) == ["mine", "mine~2"]
    assert "first_failure" not in Cat(source).json("diagnosis.json")


def test_a_second_run_in_one_attempt_is_no_attempt(tracer, source):
    attempt(tracer, source, torchrun(0), 0)
    attempt(tracer, source, torchrun(0), 5)
    assert "attempt" not in Cat(source).text("diagnosis")


@pytest.mark.parametrize("same_launcher", [True, False])
def test_on_several_hosts_the_launchers_age_tells_attempts_from_launches(
    tracer, source, same_launcher
):
    """A host that saw no failure does not count the restart, and the port may change."""
    attempt(tracer, source, torchrun(0, hosts=2), 5)
    (manifest,) = source.glob("*/rankfs.run")
    wait_for(lambda: time.time() > manifest.stat().st_mtime + 0.05)  # starts are known to 10 ms
    env = torchrun(0, hosts=2, port=29501)
    words = [f"{name}={value}" for name, value in env.items()]
    launcher = [] if same_launcher else ["sh", "-c", 'env "$@"; true', "-", *words]
    attempt(tracer, source, env if same_launcher else {}, 0, launcher=launcher)
    first, second = names(source)
    assert second == f"{first}~2"
    assert ("first_failure" in Cat(source).json("diagnosis.json")) == same_launcher
