"""Python's frames, in every release that rankfs reads."""

import json
from pathlib import Path

import pytest
from conda import conda_environment, conda_python
from harness import Cat, run
from mpi_jobs import MPICH
from stack_takers import SOURCES, bring_to_rest, line_of, site_of, take, threads_of, user_frames


def slow(*releases):
    return [pytest.param(release, marks=pytest.mark.slow) for release in releases]


KNOWN_TO_PY_SPY = slow("3.9", "3.10", "3.11", "3.12", "3.13", "3.14")
RELEASES = KNOWN_TO_PY_SPY + slow("3.13t", "3.14t", "3.15")
SCRIPT = SOURCES / "threads.py"
ODD_NAME = "größe_計算_x"


def python(release):
    return "/usr/bin/python3" if release == "debian" else conda_python(release)


def marked(*pairs):
    return [(function, line_of(SCRIPT, mark)) for function, mark in pairs]


@pytest.mark.parametrize("held", [[], ["gil"]], ids=["free", "held"])
@pytest.mark.parametrize("release", ["debian", *RELEASES])
def test_python_frames_stand_among_the_native_ones(spawn, tmp_path, release, held):
    view = take(tmp_path, bring_to_rest(spawn, tmp_path, python(release), SCRIPT, *held).pid)
    main, taker, loader = threads = threads_of(view)
    assert user_frames(main) == marked(("main", "pause"), ("<module>", "module"))
    assert user_frames(taker) == marked(("take_batch", "take"))
    assert user_frames(loader) == marked(
        (ODD_NAME, "sleep"), ("batches", "sorted"), ("__init__", "loop"), ("load", "load")
    )
    has_gil = not release.endswith("t")
    assert [thread["holds_gil"] for thread in threads] == [bool(held) and has_gil, False, False]
    assert [thread["cut"] for thread in threads] == [None] * 3

    order = [frame["function"] for frame in main["frames"]]
    assert order.index("pause") < order.index("ffi_call") < order.index("main")
    assert order.index("<module>") < order.index("Py_RunMain")
    order = [frame["function"] for frame in loader["frames"]]
    assert order.index("batches") - order.index(ODD_NAME) > 2  # sorted() is C
    for thread in threads:
        for inner, outer in zip(thread["frames"], thread["frames"][1:]):
            if inner["python"] and not outer["python"]:
                assert (outer["function"] or "_PyEval_EvalFrameDefault").startswith("_PyEval_Eval")

    text = view.text("stacks")
    assert f"    take_batch at threads.py:{line_of(SCRIPT, 'take')}\n" in text
    assert "    get at queue.py:" in text and "_PyEval" not in text


@pytest.mark.parametrize("release", ["debian", *slow("3.9", "3.14")])
def test_the_frames_of_a_thread_that_runs_are_never_a_mix(spawn, tmp_path, release):
    script = SOURCES / "churning.py"
    process = bring_to_rest(spawn, tmp_path, python(release), script, states=None)
    for _ in range(30):
        (main,) = threads_of(take(tmp_path, process.pid))
        *inner, (work, line), module = user_frames(main)
        assert (work, module[0], main["cut"]) == ("work", "<module>", None)
        for function, _ in inner:
            assert line == line_of(script, function.removesuffix("_inner"))


@pytest.mark.parametrize("release", KNOWN_TO_PY_SPY)
def test_python_frames_agree_with_py_spy(spawn, tmp_path, release):
    py_spy = conda_environment("py-spy", "py-spy=0.4.2") / "bin/py-spy"
    process = bring_to_rest(spawn, tmp_path, python(release), SCRIPT)
    ours = [
        [(each["function"], each["path"], each["line"]) for each in thread["frames"] if each["python"]]
        for thread in threads_of(take(tmp_path, process.pid))
    ]
    theirs = [
        [(each["name"], each["filename"], each["line"]) for each in thread["frames"]]
        for thread in json.loads(run(py_spy, "dump", "--json", "--pid", process.pid).stdout)
    ]
    assert sorted(ours) == sorted(theirs)


@pytest.mark.slow
@pytest.mark.parametrize("release", ["debian", *RELEASES])
def test_a_rank_reads_its_own_calling_line(source, release):
    MPICH.run(source, 1, Path(python(release)), SOURCES / "barriers.py")
    calls = Cat(source).json("profile.json")["calls"]
    assert {each["site"]: each["count"] for each in calls if each["name"] == "MPI_Barrier"} == {
        site_of("barriers.py", "own"): 500,
        site_of("barriers.py", "behind"): 2,
    }


def test_another_release_gives_its_native_frames_and_a_reason(spawn, tmp_path):
    view = take(tmp_path, bring_to_rest(spawn, tmp_path, python("3.8"), SCRIPT).pid)
    assert "ffi_call" in [frame["function"] for frame in threads_of(view)[0]["frames"]]
    assert "rankfs reads CPython 3.9 to 3.15" in view.text("stacks")


def test_a_busy_interpreter_with_threads_that_come_and_go_is_unharmed(spawn, tmp_path):
    script = """
import select, sys, threading
def count(depth):
    return depth and 1 + sum(map(count, [depth - 1]))
print("ready", flush=True)
results = set()
while not select.select([0], [], [], 0)[0]:
    threads = [threading.Thread(target=lambda: results.add(count(40))) for _ in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
print(results)
"""
    process = bring_to_rest(spawn, tmp_path, python("debian"), "-c", script, states=None)
    main = threads_of(take(tmp_path, process.pid, 50))[0]
    assert user_frames(main)[-1][0] == "<module>"
    assert process.communicate(timeout=30)[0] == b"{40}\n"
