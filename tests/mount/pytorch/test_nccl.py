"""PyTorch's real NCCL backend: on a GPU where there is one, and on programs/gpu_stand_in.cpp."""

import pytest
from findings import Answer
from harness import Cat, mentions_rankfs, wait_for
from host_files import traced_ranks
from pytorch_jobs import await_diagnosis, await_trace, finish, marked_line, start
from verdicts import verdict

pytestmark = pytest.mark.slow  # the CUDA build is a download of 800 MB

BY_SYMBOLS = pytest.mark.parametrize("backend", ["nccl-stand-in", "nccl"])
EITHER_WAY = pytest.mark.parametrize("backend", ["nccl-stand-in", "nccl-stand-in-by-hooks", "nccl"])
BLOCKING = {"TORCH_NCCL_BLOCKING_WAIT": "1"}
WAITING_ON_2 = ("waiting", None, [2])


def lines(*marks):
    return [marked_line("nccl.py", mark) for mark in marks]


def check_hang(source, case, answer, phrases, **keywords):
    with start(source, 3, "nccl.py", case, **keywords):
        await_diagnosis(await_trace(source), answer, *phrases)
    return await_diagnosis(Cat(source), answer, *phrases)


def runs_in_order(source):
    return [Cat(source, f"run={each['run']}") for each in reversed(Cat(source).json("runs.json")["runs"])]


@EITHER_WAY
@pytest.mark.parametrize(
    "case, answer, marks",
    [
        ("ahead", WAITING_ON_2, ["ahead", "asleep"]),
        ("groups", ("deadlock", "cycle", None), ["groups"]),
        ("ring", ("deadlock", "cycle", [0, 1, 2]), ["ring"]),
        ("batch", WAITING_ON_2, ["batch", "asleep"]),
    ],
)
def test_a_stream_waits_in_its_first_unfinished_operation(source, backend, case, answer, marks):
    check_hang(source, case, answer, ["nccl:", *lines(*marks)], backend=backend)


@EITHER_WAY
@pytest.mark.parametrize("case", ["item", "wait", "polling"])
def test_a_blocking_wait_has_no_watchdog_and_needs_none(source, backend, case):
    phrases = ["nccl:all_reduce", *lines(case, "asleep")]
    assert "GPU of rank" not in check_hang(source, case, WAITING_ON_2, phrases, backend=backend, env=BLOCKING)


@BY_SYMBOLS
def test_an_operation_that_has_ended_unwatched_is_not_waited_for(source, backend):
    check_hang(source, "idle", ("stuck", None, [0, 1, 2]), lines("idle"), backend=backend, env=BLOCKING)


def test_a_gpu_that_alone_has_not_finished_is_named(source):
    check_hang(source, "frozen", WAITING_ON_2, ["GPU of rank 2"], backend="nccl-stand-in")


@BY_SYMBOLS
def test_a_rank_that_spins_while_its_gpu_waits_does_not_spare_the_job(source, backend):
    keywords = {"options": ["--abort-after", "3", "--abort-busy-after", "0"], "env": {"STAND_IN_SPINS": "1"}}
    assert finish(source, 3, "nccl.py", "item", backend=backend, check=False, **keywords).returncode == 124
    assert verdict(Cat(source)) == WAITING_ON_2


@BY_SYMBOLS
def test_the_watchdogs_timeout_blames_the_rank_that_was_waited_for(source, backend):
    env = {"TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": "100", "TORCH_NCCL_DUMP_ON_TIMEOUT": "0"}
    assert finish(source, 3, "nccl.py", "timeout", backend=backend, env=env, check=False).returncode
    await_diagnosis(Cat(source), WAITING_ON_2, *lines("asleep"))


@EITHER_WAY
@pytest.mark.parametrize("env", [{}, BLOCKING], ids=["default", "blocking"])
def test_captured_and_batched_operations_end_and_the_capture_survives(source, backend, env):
    assert not mentions_rankfs(finish(source, 3, "nccl.py", "healthy", backend=backend, env=env, options=[]).stderr)
    view = Cat(source)
    begun = [each["name"] for each in view.events(0) if each["ph"] == "B" and each["name"] != "wait"]
    calls = ["barrier", "all_reduce", "all_reduce", "recv", "send", "broadcast", "barrier"]
    assert begun == ["init_process_group", *(f"nccl:{call}" for call in calls)]
    assert verdict(view)[0] == "ok"


@EITHER_WAY
def test_an_operation_that_was_only_captured_is_not_waited_for(source, backend):
    check_hang(source, "captured", ("stuck", None, [0, 1, 2]), lines("captured"), backend=backend)


@BY_SYMBOLS
def test_a_job_that_only_replays_graphs_is_ended_only_if_it_hangs(source, backend):
    keywords = {"backend": backend, "options": ["--abort-after", "3", "--abort-busy-after", "3"]}
    finish(source, 3, "nccl.py", "replays", **keywords)
    assert verdict(Cat(source))[0] == "ok"
    assert finish(source, 3, "nccl.py", "replays-hang", check=False, **keywords).returncode == 124
    assert lines("asleep")[0] in Cat(source).text("diagnosis")


@BY_SYMBOLS
def test_with_a_device_id_a_new_group_also_needs_the_ranks_outside_it(source, backend):
    check_hang(source, "split", WAITING_ON_2, ["new_group", *lines("split", "asleep")], backend=backend)


@BY_SYMBOLS
def test_groups_that_are_split_off_are_followed(source, backend):
    assert not mentions_rankfs(finish(source, 3, "nccl.py", "split-healthy", backend=backend, options=[]).stderr)
    view = Cat(source)
    groups = [each["args"]["group"] for each in view.events(1) if (each["name"], each["ph"]) == ("nccl:all_reduce", "B")]
    assert len(set(groups)) == 3 and "unknown" not in groups
    assert verdict(view)[0] == "ok"


@EITHER_WAY
def test_a_default_group_that_shrinks_begins_a_run_with_its_new_ranks(source, backend):
    with start(source, 3, "nccl.py", "shrink", backend=backend):
        wait_for(lambda: traced_ranks(source).count(1) == 2, timeout=120)
        await_diagnosis(Cat(source), ("waiting", None, [1]), *lines("shrink", "asleep"))
    assert len(Cat(source).ranks()) == 2


@BY_SYMBOLS
def test_a_hang_that_the_program_aborts_stays_in_its_own_run(source, tmp_path, backend):
    finish(source, 3, "nccl.py", "aborted", tmp_path / "store", backend=backend)
    first, second = runs_in_order(source)
    assert verdict(first)[::2] == ("deadlock", [2]) and lines("aborted")[0] in first.text("diagnosis")
    assert verdict(second)[0] == "ok"


@pytest.mark.parametrize(
    "backend, env",
    [
        ("nccl-stand-in", {}),
        ("nccl-stand-in", {"STAND_IN_SPINS": "1"}),
        ("nccl-stand-in", BLOCKING),
        ("nccl-stand-in-by-hooks", {}),
        ("nccl", {}),
    ],
    ids=["asleep", "spinning", "blocking", "by-hooks", "nccl"],
)
def test_a_straggler_is_found_with_no_setting(source, backend, env):
    finish(source, 3, "nccl.py", "late", backend=backend, env=env)
    view = Cat(source)
    Answer("straggler", "blocked", [2], *lines("load"), share=(0.5, 0.85)).check(view)
    assert view.json("profile.json")["calls"][0]["min"]["rank"] == 2


@EITHER_WAY
def test_ranks_that_are_late_in_turn_are_found_with_no_setting(source, backend):
    finish(source, 3, "nccl.py", "in-turn", backend=backend)
    Answer("slow", "blocked", [0, 1, 2], *lines("load"), in_turn=True, share=(0.5, 0.85)).check(Cat(source))


@BY_SYMBOLS
@pytest.mark.parametrize("case", ["even", "hidden", "one-reads"])
def test_work_that_holds_up_no_gpu_is_no_finding(source, backend, case):
    finish(source, 3, "nccl.py", case, backend=backend)
    view = Cat(source)
    assert verdict(view)[::2] == ("ok", []), view.text("diagnosis")


@BY_SYMBOLS
def test_a_slow_gpu_is_found_where_pytorch_times_its_kernels(source, backend):
    finish(source, 3, "nccl.py", "slow-gpu", backend=backend, env={"TORCH_NCCL_ENABLE_TIMING": "1"})
    view = Cat(source)
    assert verdict(view)[::2] == ("straggler", [2]), view.text("diagnosis")
    (row,) = (each for each in view.json("profile.json")["calls"] if [each["site"]] == lines("step"))
    assert (row["count"], row["bytes"], row["min"]["rank"]) == (120, 120 * 32, 2)
