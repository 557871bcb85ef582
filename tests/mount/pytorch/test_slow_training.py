"""A slow training job gets its cause and its line. These tests need two processors to themselves."""

import pytest
from findings import Answer, count_answers
from harness import site_matching
from pytorch_jobs import SCRIPTS, finish, marked_line

pytestmark = pytest.mark.slow

INPUT, STARVED, LENGTHS, COLLECT = (marked_line("slow.py", mark) for mark in ("input", "starved", "lengths", "collect"))
CASES = {
    "even": Answer("ok"),
    "input": Answer("straggler", "input", [1], INPUT),
    "starved": Answer("slow", "input", [0, 1], STARVED, phrases=["all ranks' workers are busy", INPUT]),
    "lengths": Answer("slow", "compute", [0, 1], LENGTHS, in_turn=True),
    "collect": Answer("slow", "garbage-collection", [0, 1], COLLECT, in_turn=True),
}


@pytest.mark.parametrize("case", CASES)
def test_each_way_to_train_slowly_gets_its_answer(case, tmp_path, capsys):
    count_answers(CASES[case], tmp_path, lambda source: finish(source, 2, "slow.py", case), capsys)


def test_one_of_four_ranks_that_loads_slowly_is_the_straggler(tmp_path, capsys):
    answer = Answer("straggler", "blocked", [2], site_matching(SCRIPTS / "train.py", 'case == "slow"'))
    count_answers(answer, tmp_path, lambda source: finish(source, 4, "train.py", "slow"), capsys)
