"""The diagnosis of live PyTorch jobs, while they hang and after they are killed."""

import os

import pytest
from harness import RANKFS_CAT, RANKFS_RUN, ROOT, Cat, run
from pytorch_jobs import ANSWERS, await_answer, await_diagnosis, await_trace, finish, marked_line, python_command, start

ENDING = ["raise", "slow", "healthy"]
slow = pytest.mark.slow


def check_case(source, case, **keywords):
    with start(source, 4, "train.py", case, **keywords) as job:
        view = await_trace(source)
        if case in ENDING:
            assert bool(job.wait(timeout=180).returncode) == (case == "raise")
        live = await_answer(view, case)
    for text in live, await_answer(view, case):
        if case == "short":
            first = text.splitlines()[1]
            assert "rank 2" in first and marked_line("train.py", "short") in first


@pytest.mark.parametrize("case", ["gil", "short", "ring", "groups", "raise"])
def test_a_training_job_gets_its_answer(source, case):
    check_case(source, case)


@slow
@pytest.mark.parametrize("case", ANSWERS)
@pytest.mark.parametrize("launcher", ["torchrun", "spawn"])
def test_each_case_gets_its_answer_under_each_launcher(source, launcher, case):
    check_case(source, case, launcher=launcher)


@slow
@pytest.mark.parametrize("release", ["pytorch-2.8", "pytorch-2.10"])
def test_an_older_release_gets_the_same_answer(source, release):
    check_case(source, "loader", release=release)


@pytest.mark.parametrize(
    "case, call",
    [
        ("init", "init_process_group"),
        ("monitored", "monitored_barrier"),
        pytest.param("new_group", "new_group", marks=slow),
        pytest.param("pipeline", "gloo:recv", marks=slow),
    ],
)
def test_a_rank_that_stays_away_is_named(source, case, call):
    answer = ("waiting", None, [0 if case == "pipeline" else 2])
    phrases = [call, marked_line("hangs.py", case)]
    with start(source, 3, "hangs.py", case):
        await_diagnosis(await_trace(source), answer, *phrases)
    await_diagnosis(Cat(source), answer, *phrases)


@slow
@pytest.mark.parametrize(
    "case, launcher", [("timeout", "fork"), ("timeout", "torchrun"), ("caught", "spawn")]
)
def test_a_timeout_blames_the_rank_that_was_waited_for(source, case, launcher):
    assert finish(source, 3, "hangs.py", case, launcher=launcher, check=False).returncode
    await_diagnosis(Cat(source), ("waiting", None, [2]), marked_line("hangs.py", "timeout"))


def test_a_killed_rank_is_told_from_those_that_then_lost_it(source):
    """SIGKILL is all that a rank sees of the kernel's killer."""
    assert finish(source, 3, "hangs.py", "killed", check=False).returncode
    await_diagnosis(Cat(source), ("crashed", None, [2]))


@slow
def test_an_exception_is_reported_though_the_group_is_destroyed_on_its_way(source):
    assert finish(source, 3, "hangs.py", "finally", check=False).returncode
    line = marked_line("hangs.py", "finally")
    assert "\x1b" not in await_diagnosis(Cat(source), ("crashed", None, [2]), line, "LookupError")


@slow
def test_a_hung_job_ends_itself(source):
    options = ["-t", "1", "--abort-after", "5"]
    result = finish(source, 3, "hangs.py", "monitored", launcher="torchrun", options=options, check=False)
    assert result.returncode == 124
    assert result.stderr.count("waiting: ") == 1
    assert marked_line("hangs.py", "monitored") in result.stderr


@slow
def test_the_demo_names_the_line_of_its_hang(tmp_path):
    python_command(None)  # which skips the test where the demo cannot run
    env = {"PATH": f"{RANKFS_CAT.parent}:{RANKFS_RUN.parent}:{os.environ['PATH']}", "TMPDIR": str(tmp_path)}
    output = run(ROOT / "scripts/demo", "pytorch", env=env, timeout=240).stdout
    line = (ROOT / "examples/train.py").read_text().splitlines().index("    return batches.get()") + 1
    assert "$ rankfs-cat traces diagnosis\nwaiting: " in output
    assert f"at train.py:{line} in next_batch" in output
    assert not list(tmp_path.glob("rankfs-demo*"))
