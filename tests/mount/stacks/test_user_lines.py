"""The user's own line behind real libraries, and the stacks of a whole job."""

import re
import shutil
from pathlib import Path

import pytest
from harness import Cat, run, wait_for
from host_files import slots
from mpi_jobs import MPICH, OPEN_MPI, SOURCES, each_mpi, sanitizer_environment
from stack_takers import SOURCES as STACK_SOURCES
from stack_takers import bring_to_rest, site_of, take, threads_of, user_frames
from verdicts import TIMEOUT_OPTION, await_verdict


def grouped_ranks(view):
    return [group["ranks"] for group in view.json("stacks.json")["groups"]]


def await_stacks(view, name, waiting_marks):
    """Until rank 1 is at its line `absent`, and ranks 0 and 2 at theirs."""

    def sites(group):
        frames = [each for each in group["threads"][0]["frames"] if each["owner"] == "user"]
        return group["ranks"], [f"{each['file']}:{each['line']}" for each in frames]

    expected = [
        ([1], [site_of(SOURCES / name, "absent")]),
        ([0, 2], [site_of(SOURCES / name, mark) for mark in waiting_marks]),
    ]
    await_verdict(view, ("waiting", None, [1]), busy=[1])
    wait_for(lambda: list(map(sites, view.json("stacks.json")["groups"])) == expected)


def check_diagnosis(view, name, waiting_mark):
    found = view.json("diagnosis.json")
    assert [place["site"] for place in found["places"]] == [site_of(SOURCES / name, "absent")]
    assert {wait["site"] for wait in found["waits"]} == {site_of(SOURCES / name, waiting_mark)}


@pytest.mark.parametrize("linking", ["-shlib", pytest.param("-noshlib", marks=pytest.mark.slow)])
def test_a_hang_behind_parallel_hdf5(source, tmp_path, linking):
    MPICH.require("h5pcc.mpich")
    if sanitizer_environment():
        pytest.skip("with ASan preloaded, a program that links HDF5 hangs in MPI_Init, also untraced")
    name, view = "behind_hdf5.c", Cat(source)
    run("h5pcc.mpich", linking, "-g", "-O0", SOURCES / name, "-o", "solver", cwd=tmp_path)
    with MPICH.start(source, 3, tmp_path / "solver", options=TIMEOUT_OPTION, cwd=tmp_path):
        await_stacks(view, name, ["collective", "checkpoint"])
        check_diagnosis(view, name, "collective")
    check_diagnosis(view, name, "collective")
    assert "    H5Pset_fapl_mpio in " in view.text("stacks")


@each_mpi
def test_a_hang_in_fortran(mpi, source):
    name, view = "behind_fortran.F90", Cat(source)
    with mpi.start(source, 3, Path(name).stem, options=TIMEOUT_OPTION):
        await_stacks(view, name, ["barrier", "exchange"])
    check_diagnosis(view, name, "barrier")


def test_a_hang_behind_mpi4py(source):
    name, view = "behind_mpi4py.py", Cat(source)
    with OPEN_MPI.start(source, 3, Path(name).stem, options=TIMEOUT_OPTION):
        await_stacks(view, name, ["allreduce", "average"])
    check_diagnosis(view, name, "allreduce")


def test_the_odd_rank_comes_first_and_a_dump_ends_with_its_stacks(source, mount):
    name, view = SOURCES / "behind_fortran.F90", mount(source)
    with MPICH.start(source, 3, name.stem, options=["-t", "0"]):
        wait_for(lambda: view.states() == ["running"] * 3)
        assert view.json("stacks.json")["groups"] == []
        assert view.text("stacks").startswith("no stacks of ranks 0-2: none were taken")
        wait_for(lambda: "ranks 0 and 2 wait in MPI_Barrier" in view.text("diagnosis"))
        view.write("control/dump", "all")
        wait_for(lambda: grouped_ranks(view) == [[1], [0, 2]])
        wait_for(lambda: "stacks:\n" in view.text("dumps/rank1.txt"))
        odd, others = view.text("stacks").split("\n\n")
        heading, *stack = odd.splitlines(keepends=True)
        assert re.fullmatch(r"rank 1, on request(, .* ago)?:\n", heading)
        assert "blocked in nanosleep()" in stack[0]
        assert f"    model at {site_of(name, 'absent')}\n" in stack
        assert view.text("dumps/rank1.txt").endswith("stacks:\n" + "".join(stack) + "\n")
    assert re.match(
        rf"ranks 0 and 2, on request(, .* ago)?:\n  main thread .*\n    (?i:p?mpi_barrier).* inside it\)\n"
        rf"    exchange at {site_of(name, 'barrier')}\n    model at {site_of(name, 'exchange')}\n",
        others,
    )


def test_a_damaged_stacks_file_gives_a_reason(source):
    name, view = "behind_fortran.F90", Cat(source)
    with MPICH.start(source, 3, Path(name).stem, options=TIMEOUT_OPTION):
        await_stacks(view, name, ["barrier", "exchange"])
    slot = next(slot for slot in slots(source) if slot.rank == 1)
    start, size = slot.pieces("stacks")[0]
    whole = slot.read(start - slot.offset, size)
    for spoiled in (bytes(size), whole[:70].ljust(size, b"\0"), whole[:100] + b"spoiled" + whole[107:]):
        slot.write(start - slot.offset, spoiled)
        found = view.json("stacks.json")
        assert found["without"] == [{"ranks": [1], "why": "the stacks file is damaged"}]
        assert grouped_ranks(view) == [[0, 2]]
        assert view.json("diagnosis.json")["suspects"] == [1]


@pytest.mark.parametrize("name", ["src/mpi", "H5 tools"])
def test_a_folder_that_is_named_after_a_library_still_holds_the_users_code(spawn, tmp_path, name):
    folder = tmp_path / name
    folder.mkdir(parents=True)
    run("cc", "-g", "-pthread", shutil.copy(STACK_SOURCES / "waits.c", folder), "-o", folder / "waits")
    process = bring_to_rest(spawn, tmp_path, folder / "waits", "sleep")
    (thread,) = threads_of(take(tmp_path, process.pid))
    assert [function for function, _ in user_frames(thread)] == ["in_sleep", "main"]
