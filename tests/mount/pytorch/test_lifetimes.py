"""A PyTorch rank is followed from its start to its exit, and a call too many is named."""

import pytest
from harness import Cat
from pytorch_jobs import await_diagnosis, await_trace, marked_line, start
from verdicts import verdict

pytestmark = pytest.mark.slow

# For each case: the verdict with its suspects, and what the text says beside the marked line.
ANSWERS = {
    "early_exit": ("crashed", [1], "exited with status 2"),
    "extra": ("deadlock", None, "only rank 0 made that call"),
    "after": ("stuck", [1], "after destroy_process_group"),
    "status": ("failed", [1], "exited with status 3"),
}


@pytest.mark.parametrize("case", ANSWERS)
def test_it_has_its_line_live_and_after_the_job(source, case):
    expected, suspects, words = ANSWERS[case]
    answer = (expected, None, suspects), marked_line("lifetimes.py", case), words
    with start(source, 2, "lifetimes.py", case, launcher="torchrun") as job:
        await_diagnosis(await_trace(source), *answer)
        if expected in ("crashed", "failed"):
            job.wait()
    await_diagnosis(Cat(source), *answer)


def test_a_rank_that_is_late_to_join_has_its_line_and_then_its_own_trace(source, tmp_path):
    answer = ("waiting", None, [1]), marked_line("lifetimes.py", "late"), "before init_process_group"
    with start(source, 2, "lifetimes.py", "late", tmp_path / "go", launcher="torchrun") as job:
        await_diagnosis(await_trace(source), *answer)
        (tmp_path / "go").touch()
        assert job.wait().returncode == 0
    assert (verdict(Cat(source)), len(list(source.iterdir()))) == (("ok", None, []), 1)
    assert "all_reduce" in Cat(source).text("rank1.jsonl")
