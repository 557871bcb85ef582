"""A rank that waits for a child process is said to, and a child's crash is told with its line."""

import pytest
from harness import Cat, site_matching, wait_for
from mpi_jobs import MPICH, OPEN_MPI, SOURCES, sanitizer_environment
from verdicts import TIMEOUT_OPTION, verdict

WAITING = ("waiting", None, [1])


def site_of(program, case):
    return site_matching(SOURCES / program, rf"(/\*|#)( \S+)* {case}( |$)")


def await_line(view, phrase):
    """The diagnosis's line with `phrase`, once it has come and rank 0 is stalled."""

    def find():
        lines = view.text("diagnosis").splitlines()
        return lines[0].startswith("waiting") and [line for line in lines if phrase in line]

    (line,) = wait_for(find)
    assert verdict(view) == WAITING
    return line


def children_of(view, rank):
    (group,) = [each for each in view.json("stacks.json")["groups"] if rank in each["ranks"]]
    return group["children"]


@pytest.mark.parametrize(
    "case, noun, idle",
    [
        ("pool", "its pool's worker", 2),
        ("executor", "its pool's worker", 1),
        ("process", 'its child process "python3"', 0),
        ("script", 'its child process "python3"', 0),
        pytest.param("forkserver", "its pool's worker", 4, marks=pytest.mark.slow),
    ],
)
def test_python_waits_for_the_child_that_has_work(source, case, noun, idle):
    view, site = Cat(source), site_of("parents.py", case)
    with OPEN_MPI.start(source, 2, "parents", case, options=TIMEOUT_OPTION, once=case == "pool"):
        line = await_line(view, f"rank 1 waits for {noun}, which is at {site} in work")
        wait_for(lambda: sum(child["idle"] for child in children_of(view, 1)) == idle)
    text = view.text("diagnosis")  # whose last stacks may have found the child stopped for the kill
    assert line.partition(" in work")[0] in text and text.count("rank 1 waits for") == 1
    assert view.json("diagnosis.json")["places"][0]["site"] == site
    (busy,) = [child for child in children_of(view, 1) if not child["idle"]]
    assert f"(pid {busy['pid']})" in line
    assert "hand_over" not in [frame["function"] for frame in busy["threads"][0]["frames"]]
    child = view.text("stacks").partition(f"child process {busy['pid']}")[2]
    assert f"work at {site}" in child


def test_a_child_that_is_not_waited_for_is_only_in_the_stacks(source):
    view = Cat(source)
    with OPEN_MPI.start(source, 2, "parents", "bystander", options=TIMEOUT_OPTION):
        await_line(view, site_of("parents.py", "bystander"))
        assert "child" not in view.text("diagnosis")
        assert [child["command"] for child in children_of(view, 1)] == ["sleep 1000"]


@pytest.mark.parametrize("case", ["system", "popen"])
def test_a_shell_gives_way_to_its_command(source, case):
    with MPICH.start(source, 2, "forking", case, options=TIMEOUT_OPTION):
        line = await_line(Cat(source), 'rank 1 waits for its child process "sleep"')
    assert "which is blocked in nanosleep()" in line and line.endswith(": sleep 1000)")
    assert Cat(source).text("diagnosis").count("child process") == 1


def test_a_forked_child_has_its_own_line(source):
    with MPICH.start(source, 2, "forking", "fork", options=TIMEOUT_OPTION):
        await_line(Cat(source), f"which is at {site_of('forking.c', 'fork')} in convert")


@pytest.mark.skipif(sanitizer_environment(), reason="a sanitizer has fault handlers of its own")
def test_a_childs_crash_is_told_beside_the_abort_that_follows(source):
    assert MPICH.run(source, 2, "forking", "crash", check=False, cwd=source.parent).returncode
    assert verdict(Cat(source)) == ("crashed", None, [1])
    told = f"which died of SIGSEGV at {site_of('forking.c', 'crash')} in convert"
    assert told in Cat(source).text("diagnosis").splitlines()[1]


@pytest.mark.parametrize(
    "case, death, end",
    [
        ("pool_crash", "SIGSEGV", ")"),
        ("process_raise", "an uncaught exception", "'corrupt sample', caused by OSError: short read"),
    ],
)
def test_a_rank_that_waits_for_a_dead_child_is_told_how_that_died(source, case, death, end):
    if sanitizer_environment() and death == "SIGSEGV":
        pytest.skip("a sanitizer has fault handlers of its own")
    with OPEN_MPI.start(source, 2, "parents", case, options=TIMEOUT_OPTION, cwd=source.parent):
        line = await_line(Cat(source), f"which died of {death} at {site_of('parents.py', case)}")
    assert line.startswith("rank 1 lost its") and line.endswith(end)


def test_an_exception_from_a_pools_worker_has_the_workers_line(source):
    view = Cat(source)
    with OPEN_MPI.start(source, 2, "parents", "pool_raise", options=TIMEOUT_OPTION):
        wait_for(lambda: site_of("parents.py", "pool_raise") in view.text("diagnosis"))
    assert verdict(view) == ("crashed", None, [1])
    summary = view.json("diagnosis.json")["summary"]
    assert summary.endswith("KeyError: 'corrupt sample' (in a worker process)")
