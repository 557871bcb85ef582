"""A slow MPI job gets its cause, its line, its cost and its beginning, and an even one gets none.

The slow tests need two processors to themselves. The others are right under any load.
"""

import os

import pytest
from findings import Answer, count_answers
from harness import Cat, missing, site_matching
from mpi_jobs import MPICH, OPEN_MPI, SOURCES, Job, each_mpi, site_of, traced
from verdicts import verdict

ADVANCE, REFINE, INPUT, SUM = (site_of("slow.c", mark) for mark in ("advance", "refine", "input", "sum"))
SLEEP = site_matching(SOURCES / "uneven.c", r"usleep\(10000")
SHARING = f"ranks 0 and 1 share processor {min(os.sched_getaffinity(0))} of {os.uname().nodename}"
PATTERNS = ["halo", "persistent", "polling"]

# A rank that gives its processor up at each poll would hide that it has to share it.
SPINNING = {"OMPI_MCA_mpi_yield_when_idle": "0"}

# The steps of each case of slow.c, and its answer. `refine` is twice the work of `advance`.
CASES = {
    "even": (200, Answer("ok", phrases=["the ranks waited for ", f"goes to advance at {ADVANCE}"])),
    "everyone": (70, Answer("ok", phrases=[f"goes to refine at {REFINE}"])),
    "compute": (70, Answer("straggler", "compute", [1], REFINE, share=(0.5, 0.8), since=(0, 0))),
    "half-way": (120, Answer("straggler", "compute", [1], REFINE, share=(0.35, 0.65), since=(0.15, 0.35))),
    "input": (70, Answer("straggler", "blocked", [1], INPUT, phrases=[' in read("pipe") at '])),
    "neighbour": (120, Answer("straggler", "shared-processor", [1], phrases=["with another process, slow "])),
    "in-turn": (120, Answer("slow", "compute", [0, 1], REFINE, in_turn=True, share=(0.5, 0.8))),
    "each-for-half": (120, Answer("slow", "compute", [0, 1], REFINE, in_turn=True, share=(0.5, 0.8))),
    "one-core": (200, Answer("slow", "shared-processor", [0, 1], phrases=[SHARING])),
    "leak": (200, Answer("ok", "memory-growth", [1], share=(0, 0))),
}


@pytest.mark.slow
@each_mpi
@pytest.mark.parametrize("case", CASES)
def test_each_way_to_be_slow_gets_its_answer(mpi, case, tmp_path, capsys):
    steps, answer = CASES[case]

    def run_job(source):
        mpi.run(source, 2, "slow", case, steps, flags=["-O2"], env=SPINNING)

    count_answers(answer, tmp_path, run_job, capsys)


@pytest.mark.slow
@each_mpi
def test_a_send_that_lies_still_is_charged_to_its_sender(mpi, tmp_path, capsys):
    site = site_of("late_send.c", "late-send")
    answer = Answer("slow", "late-send", [0], site, share=(0.4, 0.6))
    # Left alone, the receiver of Debian's MPICH reads the message out of the sender's memory.
    env = {**SPINNING, "UCX_TLS": "self,posix"}
    count_answers(answer, tmp_path, lambda source: mpi.run(source, 2, "late_send", env=env), capsys)


@pytest.mark.slow
def test_a_send_that_its_receiver_fetches_is_no_finding(tmp_path, capsys):
    count_answers(Answer("ok"), tmp_path, lambda source: MPICH.run(source, 2, "late_send"), capsys)


@pytest.mark.slow
@each_mpi
@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("factor", [5, 1])
def test_a_longer_sleep_is_a_finding_and_an_equal_one_is_none(mpi, pattern, factor, tmp_path, capsys):
    answer = Answer("straggler", "blocked", [1], SLEEP) if factor > 1 else Answer("ok")
    count_answers(answer, tmp_path, lambda source: mpi.run(source, 4, "uneven", pattern, factor), capsys)


@pytest.mark.slow
def test_extra_work_is_named_on_a_host_that_is_short_of_processors(tmp_path, capsys):
    """Four ranks share two processors, and rank 1 costs them a third of their time."""
    answer = Answer("straggler", "compute", [1], REFINE, share=(0.2, 0.45), beside="shared-processor")
    count_answers(answer, tmp_path, lambda source: OPEN_MPI.run(source, 4, "slow", "now-and-then", 100, flags=["-O2"]), capsys)


def finding_with(source, cause):
    found = Cat(source).json("diagnosis.json")["findings"]
    return next((each for each in found if each["cause"] == cause), None) or pytest.fail(Cat(source).text("diagnosis"))


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_slow_rank_is_named_with_its_line_and_where_the_others_wait(source, pattern):
    OPEN_MPI.run(source, 4, "uneven", pattern, 5)
    assert verdict(Cat(source)) == ("straggler", None, [1])
    found = finding_with(source, "blocked")
    assert (found["ranks"], found["site"], found["function"]) == ([1], SLEEP, "main")
    assert "nanosleep" in found["doing"]
    assert 0.8 < found["seconds"] < 2  # of 40 times 40 ms
    assert "; the others wait in MPI_" in Cat(source).text("diagnosis")


def blocked_findings(source):
    found = Cat(source).json("diagnosis.json")
    assert (found["verdict"], found["suspects"]) == ("slow", []), Cat(source).text("diagnosis")
    return sorted((each["ranks"], each["site"], each["in_turn"]) for each in found["findings"] if each["cause"] == "blocked")


def test_ranks_that_are_late_in_turn_make_the_job_slow(source):
    OPEN_MPI.run(source, 3, "patterns", "sleeps_in_turn")
    assert blocked_findings(source) == [([0, 1, 2], site_of("patterns.c", "in turn"), True)]


def test_ranks_that_are_each_late_for_another_call_have_a_finding_each(source):
    OPEN_MPI.run(source, 2, "patterns", "uneven_phases")
    first, second = site_of("patterns.c", "first phase"), site_of("patterns.c", "second phase")
    assert blocked_findings(source) == [([0], first, True), ([1], second, True)]


@pytest.mark.parametrize("level", [0, 1])
def test_ranks_that_are_bound_to_one_processor_are_told_so_even_if_waits_are_not_timed(source, level):
    OPEN_MPI.run(source, 2, "slow", "one-core", 120, flags=["-O2"], options=["-l", level])
    found = finding_with(source, "shared-processor")
    assert found["ranks"] == [0, 1]
    assert found["summary"].startswith(SHARING)


def run_unsampled(source, case, steps):
    if os.geteuid():
        missing("only root can be sure to give up the right to read other processes")
    powerless = ["setpriv", "--bounding-set=-sys_ptrace", "--inh-caps=-sys_ptrace"]
    program = OPEN_MPI.compile("slow", "-O2", "-DUNREADABLE")
    command = [*powerless, *OPEN_MPI.launcher, "-np", 2, *traced(source), *program, case, steps]
    with Job(command, {**OPEN_MPI.environment, **SPINNING}, None) as job:
        result = job.wait()
    assert result.returncode == 0, result.stderr
    assert Cat(source).json("hotspots.json")["samples"] == 0


@pytest.mark.slow
def test_a_rank_that_is_not_sampled_has_its_last_second_counted(source):
    run_unsampled(source, "even", 60)
    seconds = [rank["seconds"] for rank in Cat(source).json("profile.json")["ranks"]]
    assert [rank["running"] for rank in Cat(source).json("resources.json")["ranks"]] == pytest.approx(seconds, rel=0.25)


STRETCH = f" between MPI_Allreduce at {SUM} and MPI_Allreduce at {SUM}"
UNSAMPLED = {
    "even": Answer("ok", phrases=[f"of the time is spent{STRETCH}"]),
    "compute": Answer("straggler", "compute", [1], SUM, share=(0.5, 0.8), phrases=[STRETCH]),
    "input": Answer("straggler", "blocked", [1], SUM, phrases=[STRETCH]),
    "in-turn": Answer("slow", "compute", [0, 1], SUM, in_turn=True, phrases=[STRETCH]),
    "neighbour": Answer("straggler", "shared-processor", [1]),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", UNSAMPLED)
def test_where_sampling_is_forbidden_the_stretch_between_two_calls_is_named(case, tmp_path, capsys):
    # Turns cost only what evening them out would save, and that must come to a second.
    steps = 180 if case == "in-turn" else CASES[case][0]
    count_answers(UNSAMPLED[case], tmp_path, lambda source: run_unsampled(source, case, steps), capsys)
