"""Recorded PyTorch jobs that are easy to misjudge. Their answers follow from how each was made."""

import csv

import pytest
from harness import FIXTURES, Cat

FOLDER = FIXTURES / "verdicts"
with (FOLDER / "expected.tsv").open() as table:
    JOBS = list(csv.DictReader(table, delimiter="\t"))


@pytest.mark.parametrize("job", JOBS, ids=lambda job: job["folder"])
def test_a_recorded_job_gets_its_answer(job):
    view = Cat(FOLDER / job["folder"])
    found, text = view.json("diagnosis.json"), view.text("diagnosis")
    assert found["verdict"] in job["verdicts"].split(), text
    assert found["suspects"] == [int(rank) for rank in job["suspects"].split()], text
    assert job["mentions"] in text
