"""A PyTorch job's first failure is given, whatever follows it."""

import re

import pytest
from harness import Cat
from pytorch_jobs import await_diagnosis, await_trace, finish, marked_line, start

slow = pytest.mark.slow

NAN = "ValueError: loss is NaN"

# For each case: the verdict, the mark of its line, and what the text says.
ANSWERS = {
    "finally": ("deadlock", "raise", NAN),
    "teardown": ("crashed", "raise", NAN),
    "caught": ("crashed", "raise", NAN),
    "worker": ("waiting", "worker", "rank 1 waits for its DataLoader's worker"),
    "worker-raise": ("crashed", "worker-raise", "'corrupt sample' (in DataLoader worker process 1)"),
    "worker-crash": ("crashed", "worker-crash", "its DataLoader's worker, which died of SIGSEGV"),
}


@pytest.mark.parametrize(
    "launcher, case",
    [("fork", "teardown"), ("fork", "worker")]
    + [pytest.param("torchrun", case, marks=slow) for case in ANSWERS],
)
def test_the_first_failure_is_given_live_and_after_the_job(source, launcher, case):
    expected, mark, words = ANSWERS[case]
    answer = (expected, None, [1]), marked_line("failing.py", mark), words
    with start(source, 2, "failing.py", case, launcher=launcher) as job:
        await_diagnosis(await_trace(source), *answer)
        if expected == "crashed":
            job.wait()
    await_diagnosis(Cat(source), *answer)


@slow
@pytest.mark.parametrize("launcher", ["fork", "torchrun"])
def test_an_exception_whose_handler_has_long_gone_on_with_the_work_is_no_cause(source, launcher):
    finish(source, 2, "failing.py", "long-ago", launcher=launcher, check=False)
    answer = ("crashed", None, [1]), "status 4", marked_line("failing.py", "long-ago")
    assert "checkpoint" not in await_diagnosis(Cat(source), *answer)


@slow
def test_a_rank_that_unwinds_because_its_peer_was_killed_is_not_blamed(source):
    finish(source, 2, "failing.py", "killed", launcher="torchrun", check=False)
    # The signal is not known if torchrun reaps the rank before rankfs-run has looked.
    assert "raised" not in await_diagnosis(Cat(source), ("crashed", None, [1]), "rank 1 last had")


@slow
def test_an_attempt_that_is_refused_while_joining_gives_the_first_ones_failure(source):
    flags = ["--max-restarts=1"]
    finish(source, 2, "failing.py", "refused", launcher="torchrun", flags=flags, check=False)
    first = f"attempt 1, .*\n  crashed: rank 1 .* at {marked_line('failing.py', 'raise')} .*: {NAN}"
    text = await_diagnosis(Cat(source), ("crashed", None, None), "Connection refused")
    assert re.search(first, text), text


@slow
def test_ranks_that_give_up_joining_have_waited_for_the_one_that_never_came(source):
    finish(source, 3, "failing.py", "absent", launcher="torchrun", check=False)
    await_diagnosis(Cat(source), ("waiting", None, [2]), marked_line("failing.py", "join"))
