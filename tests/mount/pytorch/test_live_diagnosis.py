"""The diagnosis of live PyTorch jobs, while they hang and after they are killed."""

import os

import pytest
from harness import RANKFS_CAT, RANKFS_RUN, ROOT, Cat, run, wait_for
from host_files import traced_ranks
from pytorch_jobs import ANSWERS, GLOO, await_answer, await_diagnosis, await_trace, each_backend, finish, marked_line
from pytorch_jobs import python_command, start

ENDING = ["raise", "slow", "healthy"]
slow = pytest.mark.slow
ALL = [*GLOO, "postal", "nccl-stand-in", "nccl"]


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


def check_absence(source, case, call, absent, backend):
    expected = [("waiting", None, [absent]), call, marked_line("hangs.py", case)]
    with start(source, 3, "hangs.py", case, backend=backend):
        await_diagnosis(await_trace(source), *expected)
    await_diagnosis(Cat(source), *expected)


@each_backend(*ALL)
@pytest.mark.parametrize("case", ["gil", "short", "ring", "groups", "raise"])
def test_a_training_job_gets_its_answer(source, case, backend):
    check_case(source, case, backend=backend)


def test_a_backend_that_rankfs_has_never_heard_of_is_diagnosed(source):
    check_case(source, "loader", backend="postal")
    assert "wait in postal:all_reduce at " + marked_line("train.py", "backward") in Cat(source).text("diagnosis")


@slow
@each_backend(*ALL[1:])
@pytest.mark.parametrize("case", ["loader", "slow", "healthy"])
def test_the_other_cases_get_their_answers_on_each_backend(source, case, backend):
    if (case, backend) == ("slow", "gloo-by-hooks"):
        pytest.skip("DDP waits in C++, where only a symbol shows it")
    check_case(source, case, backend=backend)


@each_backend(*ALL)
@pytest.mark.parametrize("how", ["plain", pytest.param("in-handler", marks=slow)])
def test_a_group_that_is_aborted_and_made_anew_is_a_run_of_its_own(source, tmp_path, backend, how):
    phrases = [marked_line("restarted.py", mark) for mark in ("restarted", "last")]
    with start(source, 3, "restarted.py", tmp_path, how, backend=backend):
        wait_for(lambda: traced_ranks(source).count(2) == 2, timeout=120)
        await_diagnosis(Cat(source), ("waiting", None, [2]), *phrases)
    calls = [each for each in Cat(source).json("profile.json")["calls"] if each["name"].endswith(":all_reduce")]
    counts = {each["site"]: each["count"] for each in calls}
    assert counts == {marked_line("restarted.py", "each"): 3, marked_line("restarted.py", "last"): 2}


@slow
@pytest.mark.parametrize("case", ANSWERS)
@pytest.mark.parametrize("launcher", ["torchrun", "spawn"])
def test_each_case_gets_its_answer_under_each_launcher(source, launcher, case):
    check_case(source, case, launcher=launcher)


@each_backend(*GLOO)
@pytest.mark.parametrize(
    "case, call",
    [
        ("init", "init_process_group"),
        ("monitored", "monitored_barrier"),
        pytest.param("new_group", "new_group", marks=slow),
    ],
)
def test_a_rank_that_stays_away_is_named(source, case, call, backend):
    check_absence(source, case, call, 2, backend)


@each_backend(*GLOO, quick=[])
def test_a_thread_of_gloos_that_has_waited_in_a_barrier_hides_no_deadlock(source, backend):
    with start(source, 3, "hangs.py", "ring", backend=backend):
        await_diagnosis(await_trace(source), ("deadlock", "cycle", [0, 1, 2]), marked_line("hangs.py", "ring"))


@each_backend(*ALL, quick=[])
def test_a_pipeline_waits_for_its_first_stage(source, backend):
    check_absence(source, "pipeline", ":recv", 0, backend)


@slow
@each_backend(*GLOO)
@pytest.mark.parametrize(
    "case, launcher", [("timeout", "fork"), ("timeout", "torchrun"), ("caught", "spawn")]
)
def test_a_timeout_blames_the_rank_that_was_waited_for(source, case, launcher, backend):
    assert finish(source, 3, "hangs.py", case, launcher=launcher, backend=backend, check=False).returncode
    await_diagnosis(Cat(source), ("waiting", None, [2]), marked_line("hangs.py", "timeout"))


@each_backend(*ALL)
def test_a_killed_rank_is_told_from_those_that_then_lost_it(source, backend):
    """SIGKILL is all that a rank sees of the kernel's killer."""
    assert finish(source, 3, "hangs.py", "killed", backend=backend, check=False).returncode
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
