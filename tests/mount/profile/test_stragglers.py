"""The rank that the others wait for is found whatever the pattern, and no other is blamed."""

import pytest
from harness import Cat
from mpi_jobs import MPICH, OPEN_MPI, each_mpi
from verdicts import verdict

BY_DESIGN = [
    "reads_the_input",
    "reads_the_input_in_parts",
    "writes_the_output",
    "idle_master",
    "busy_master",
    "master_of_one",
    "idle_master_of_collectives",
    "filling_pipeline",
    "separate_ways",
]


def check(source, suspects):
    view = Cat(source)
    expected = "straggler" if suspects else "ok", None, suspects
    assert verdict(view) == expected, view.text("diagnosis") + view.text("profile")
    return view.text("diagnosis")


@pytest.mark.slow
@each_mpi
def test_a_rank_that_turns_slow_late_in_a_run(mpi, source):
    mpi.run(source, 4, "patterns", "turns_slow_late")
    check(source, [1])
    found = Cat(source).json("diagnosis.json")["findings"][0]
    assert found["cause"] == "blocked" and found["since"] > 4 * found["seconds"]


def test_ranks_that_wait_at_different_lines(source):
    OPEN_MPI.run(source, 4, "patterns", "slow_among_odd_and_even")
    check(source, [1])


def test_a_rank_in_another_role_does_not_hide_a_straggler(source):
    OPEN_MPI.run(source, 5, "patterns", "slow_worker_beside_a_busy_master")
    check(source, [2])


@pytest.mark.parametrize("mpi", [pytest.param(MPICH, marks=pytest.mark.slow), OPEN_MPI], ids=lambda mpi: mpi.name)
@pytest.mark.parametrize("name", BY_DESIGN)
def test_waiting_by_design_raises_no_alarm(mpi, source, name):
    mpi.run(source, 4, "patterns", name)
    check(source, [])
