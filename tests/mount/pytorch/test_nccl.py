"""NCCL's path, on a stand-in for ProcessGroupNCCL inside real PyTorch. No GPU is involved."""

import pytest
from harness import Cat, compiled
from pytorch_jobs import SCRIPTS, await_diagnosis, await_trace, finish, marked_line, pytorch_prefix, start
from verdicts import verdict

pytestmark = pytest.mark.slow  # PyTorch's headers take 20 s to compile


@pytest.fixture(scope="module")
def stand_in():
    prefix = pytorch_prefix()
    flags = ["-std=c++20", "-shared", "-fPIC", "-isystem", prefix / "include", f"-L{prefix}/lib"]
    return compiled("g++", SCRIPTS / "nccl_stand_in.cpp", *flags, "-ltorch_cpu", "-lc10", timeout=600)


@pytest.mark.parametrize(
    "case, answer, marks",
    [
        ("ahead", ("waiting", None, [2]), ["ahead", "asleep"]),
        ("groups", ("deadlock", "cycle", None), ["groups"]),
        ("ring", ("deadlock", "cycle", [0, 1, 2]), ["ring"]),
        ("batch", ("waiting", None, [2]), ["batch", "asleep"]),
    ],
)
def test_a_stream_waits_in_its_first_unfinished_operation(source, stand_in, case, answer, marks):
    phrases = ["nccl:", *(marked_line("nccl.py", mark) for mark in marks)]
    with start(source, 3, "nccl.py", stand_in, case):
        await_diagnosis(await_trace(source), answer, *phrases)
    await_diagnosis(Cat(source), answer, *phrases)


def test_a_rank_that_spins_while_its_gpu_waits_does_not_spare_the_job(source, stand_in):
    options = ["--abort-after", "2", "--abort-busy-after", "0"]
    assert finish(source, 3, "nccl.py", stand_in, "spinning", options=options, check=False).returncode == 124
    assert verdict(Cat(source)) == ("waiting", None, [2])


def test_the_watchdogs_timeout_blames_the_rank_that_was_waited_for(source, stand_in):
    assert finish(source, 3, "nccl.py", stand_in, "timeout", check=False).returncode
    await_diagnosis(Cat(source), ("waiting", None, [2]), marked_line("nccl.py", "asleep"))


def test_captured_and_coalesced_operations_end_with_no_query_of_rankfss(source, stand_in):
    finish(source, 3, "nccl.py", stand_in, "healthy")
    view = Cat(source)
    begun = [each["name"] for each in view.events(0) if each["ph"] == "B"]
    calls = ["barrier", "all_reduce", "recv", "send", "broadcast", "barrier"]
    assert begun == ["init_process_group", *(f"nccl:{call}" for call in calls)]
    assert verdict(view)[0] == "ok"
    timed = {each["name"]: each["seconds"] for each in view.json("profile.json")["calls"]}
    assert timed["nccl:all_reduce"] is None


def test_an_operation_that_was_only_captured_is_not_waited_for(source, stand_in):
    with start(source, 3, "nccl.py", stand_in, "captured"):
        await_diagnosis(await_trace(source), ("stuck", None, [0, 1, 2]), marked_line("nccl.py", "captured"))


def test_a_straggler_is_found_where_pytorch_times_its_kernels(source, stand_in):
    finish(source, 3, "nccl.py", stand_in, "slow", env={"TORCH_NCCL_ENABLE_TIMING": "1"})
    view = Cat(source)
    assert verdict(view)[::2] == ("straggler", [2])
    top = view.json("profile.json")["calls"][0]
    assert (top["site"], top["count"], top["bytes"]) == (marked_line("nccl.py", "slow"), 60, 60 * 32)
    assert top["min"]["rank"] == 2
