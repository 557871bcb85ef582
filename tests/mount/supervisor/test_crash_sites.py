"""A crash is told with its rank, its cause and the user's line."""

import pytest
from harness import Cat, wait_for
from mpi_jobs import OPEN_MPI, sanitizer_environment
from supervised_jobs import marked_site, setups
from verdicts import told_verdicts, verdict

CAUSES = {
    "segv": "SIGSEGV",
    "bus": "SIGBUS",
    "fpe": "SIGFPE",
    "ill": "SIGILL",
    "abort": "SIGABRT",
    "overflow": "stack overflow",
    "thread_overflow": "stack overflow",
    "exception": r"mesh::tangled: cell 7 is \x1b[31minside out",
    "number": "int",
    "before_init": "SIGSEGV",
}


def assert_crashed(view, site, cause):
    headline = view.text("diagnosis").splitlines()[0]
    assert verdict(view) == ("crashed", None, [1]), headline
    (place,) = view.json("diagnosis.json")["places"]
    assert (place["rank"], place["state"], place["site"]) == (1, "crashed", site)
    assert site in headline and cause in headline


@setups(*CAUSES, quick=["segv", "before_init"])
def test_a_crash_has_its_cause_and_line(mpi, once, case, source):
    if sanitizer_environment():
        pytest.skip("a sanitizer has fault handlers of its own")
    result = mpi.run(source, 2, "crashing", case, once=once, check=False, cwd=source.parent)
    assert result.returncode != 0 and told_verdicts(result.stderr) == ["crashed"]
    assert f'{marked_site("crashing.cpp", case)}' in result.stderr
    assert_crashed(Cat(source), marked_site("crashing.cpp", case), CAUSES[case])
    if case == "exception":
        assert "terminate called after throwing an instance of 'mesh::tangled'" in result.stderr


@pytest.mark.parametrize("once", [False, True])
def test_a_python_exception_is_a_crash_even_while_its_rank_waits_to_finalize(source, once):
    view = Cat(source)
    with OPEN_MPI.start(source, 2, "raising", once=once, options=["-t", "0.2"]) as job:
        wait_for(lambda: "ValueError: bad batch 3" in job.output(1))
        wait_for(lambda: view.states()[0] == "stalled")
        assert_crashed(view, marked_site("raising.py", "raise"), "ValueError: bad batch 3")
    assert_crashed(view, marked_site("raising.py", "raise"), "ValueError: bad batch 3")
