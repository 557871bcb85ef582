"""An exception that is under way is the cause, and one that is part of the plan is none."""

import pytest
from conda import conda_python
from harness import Cat, site_matching
from mpi_jobs import MPICH, OPEN_MPI, SOURCES, each_mpi, sanitizer_environment
from verdicts import TIMEOUT_OPTION, await_verdict, verdict, watch

slow = pytest.mark.slow

DENSITY = "std::runtime_error: negative density"
TANGLED = "(anonymous namespace)::Tangled: cell 7 is inside out"
NAN = "ValueError: loss is NaN"

CXX_HANGS = {
    "barrier": DENSITY,
    "finalize": DENSITY,
    "cycle": DENSITY,
    "own_type": TANGLED,
    "pointer": TANGLED,
    "library": "std::out_of_range: vector::_M_range_check",
}

PYTHON_HANGS = {
    "finally": NAN,
    "with": NAN,
    "exit_in_handler": NAN,
    "file": "FileNotFoundError: 2, No such file or directory: /no/such/input",
    "arguments": "LookupError: größe, -7, 0, <list>",
    "wrapped": f"RuntimeError: step failed, caused by {NAN}",
    "pool": "ValueError: invalid literal for int() with base 10: 'x' (in a worker process)",
}


def site_of(program, case):
    return site_matching(SOURCES / program, rf"(//|#)( \S+)* {case}( |$)")


def assert_blamed(view, expected, site, words):
    found = view.json("diagnosis.json")
    assert (found["verdict"], found["suspects"]) == (expected, [1]), view.text("diagnosis")
    assert found["summary"].startswith(f"rank 1 raised an exception at {site}")
    assert words in found["summary"]
    assert [place["site"] for place in found["places"]] == [site]
    assert "harmless" not in view.text("diagnosis")


def assert_blamed_live_and_after(job, view, site, words):
    with job:
        watch(view, lambda found: found[0] == "deadlock")
        assert_blamed(view, "deadlock", site, words)
    assert_blamed(view, "deadlock", site, words)


@pytest.mark.parametrize(
    "mpi, once, case",
    [(MPICH, False, case) for case in CXX_HANGS]
    + [(OPEN_MPI, True, "barrier"), pytest.param(MPICH, True, "barrier", marks=slow)]
    + [pytest.param(OPEN_MPI, False, case, marks=slow) for case in CXX_HANGS],
)
def test_a_destructor_that_makes_a_call_is_blamed_on_its_exception(mpi, once, case, source):
    job = mpi.start(source, 3, "unwinding", case, options=TIMEOUT_OPTION, once=once)
    assert_blamed_live_and_after(job, Cat(source), site_of("unwinding.cpp", case), CXX_HANGS[case])


@each_mpi
@pytest.mark.parametrize(
    "case, end", [("abort", "called MPI_Abort with code 1"), ("exit", "exited with status 3")]
)
def test_a_handler_that_ends_the_job_is_blamed_on_its_exception(mpi, case, end, source):
    assert mpi.run(source, 2, "unwinding", case, check=False).returncode
    assert_blamed(Cat(source), "crashed", site_of("unwinding.cpp", case), DENSITY)
    assert end in Cat(source).text("diagnosis")


def test_a_handler_that_returns_from_main_has_its_exception_told(source):
    assert MPICH.run(source, 2, "unwinding", "return", check=False).returncode
    assert verdict(Cat(source)) == ("crashed", None, [1])
    told = f"rank 1 had just handled an exception at {site_of('unwinding.cpp', 'return')}"
    assert told in Cat(source).text("diagnosis") and DENSITY in Cat(source).text("diagnosis")


def test_an_error_that_a_destructors_call_causes_in_another_rank_is_blamed_on_the_exception(source):
    assert MPICH.run(source, 2, "unwinding", "sizes", check=False).returncode
    assert_blamed(Cat(source), "crashed", site_of("unwinding.cpp", "sizes"), DENSITY)


@pytest.mark.parametrize(
    "case, expected",
    [
        ("innocent_wait", ("waiting", None, [0])),
        ("innocent_before", ("deadlock", "collective-mismatch", [0, 1, 2])),
        ("innocent_with_others", ("deadlock", "collective-mismatch", [0, 1, 2])),
    ],
)
def test_an_exception_that_is_part_of_the_plan_is_not_blamed(case, expected, source):
    with MPICH.start(source, 3, "unwinding", case, options=TIMEOUT_OPTION):
        await_verdict(Cat(source), expected, busy=[0])
        assert "exception" not in Cat(source).text("diagnosis")


@each_mpi
def test_a_job_that_works_in_its_handlers_is_healthy(mpi, source):
    result = mpi.run(source, 2, "unwinding", "healthy")
    assert verdict(Cat(source)) == ("ok", None, []) and not result.stderr


@pytest.mark.parametrize("case", PYTHON_HANGS)
def test_a_finally_that_makes_a_call_is_blamed_on_its_exception(case, source):
    job = MPICH.start(source, 2, "handlers", case, options=TIMEOUT_OPTION)
    assert_blamed_live_and_after(job, Cat(source), site_of("handlers.py", case), PYTHON_HANGS[case])


@pytest.mark.parametrize("case", ["abort", "exit", "quick_exit"])
def test_an_except_that_ends_the_job_is_blamed_on_its_exception(case, source):
    assert MPICH.run(source, 2, "handlers", case, check=False).returncode
    assert_blamed(Cat(source), "crashed", site_of("handlers.py", case), NAN)


@slow
@pytest.mark.parametrize("case", ["with", "file", "arguments", "exit_in_handler"])
@pytest.mark.parametrize("release", "3.9 3.10 3.11 3.12 3.13 3.13t 3.14 3.14t 3.15".split())
def test_the_exception_is_read_in_every_release_of_python(release, case, source):
    if sanitizer_environment():
        pytest.skip("conda's Python has another C++ library than the sanitizers need")
    job = MPICH.start(
        source, 2, conda_python(release), SOURCES / "handlers.py", case, options=TIMEOUT_OPTION
    )
    assert_blamed_live_and_after(job, Cat(source), site_of("handlers.py", case), PYTHON_HANGS[case])
