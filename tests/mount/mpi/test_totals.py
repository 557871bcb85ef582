"""What a rank counts for the profile: sizes, and the user's line behind a library."""

import pytest
from harness import Cat, run
from mpi_jobs import MPICH, SOURCES, each_mpi, site_of
from verdicts import verdict


def totals(source, name):
    calls = Cat(source).json("profile.json")["calls"]
    return {each["site"]: (each["count"], each["bytes"]) for each in calls if each["name"] == name}


@each_mpi
def test_every_call_that_moves_data_has_its_bytes(mpi, source):
    mpi.run(source, 3, "sizes", "collectives", "window", "file", cwd=source.parent)
    view = Cat(source)
    own = [4, 8, 12]
    expected = {
        **dict.fromkeys(["Gatherv", "Scatterv", "Allgatherv", "Neighbor_allgatherv"], own),
        **dict.fromkeys(["Alltoallv", "Alltoallw"], [3 * size for size in own]),
        "Reduce_scatter": [24] * 3,
        "Neighbor_alltoallv": [2 * size for size in own],
        "Put": [8] * 3,
        "Get": [12] * 3,
        "Fetch_and_op": [4] * 3,
        "File_write_at_all": own,
        "File_read_at": [2] * 3,
    }
    entries = [
        {event["name"]: event.get("args") for event in view.events(rank) if event["ph"] == "B"}
        for rank in range(3)
    ]
    profile = {each["name"]: each["bytes"] for each in view.json("profile.json")["calls"]}
    for name, sizes in expected.items():
        assert [args[f"MPI_{name}"]["bytes"] for args in entries] == sizes, name
        assert profile[f"MPI_{name}"] == sum(sizes), name
    assert entries[0]["MPI_File_open"]["filename"] == "scratch"
    assert verdict(view)[0] == "ok"


@pytest.mark.parametrize("optimization", ["-O0", "-O2"])
def test_calls_through_a_library_are_counted_at_the_user_s_lines(source, tmp_path, optimization):
    MPICH.require("mpicc.mpich")
    code, library = SOURCES / "behind_library.c", tmp_path / "lib/libsolver.so"
    library.parent.mkdir()  # With no lines and in such a folder, it counts as installed.
    run("mpicc.mpich", optimization, "-s", "-shared", "-fPIC", "-DLIBRARY", code, "-o", library)
    run("mpicc.mpich", optimization, "-g", code, library, "-o", tmp_path / "program")
    MPICH.run(source, 1, tmp_path / "program")
    assert totals(source, "MPI_Allreduce") == {
        site_of(code.name, "every step"): (30, 240),
        site_of(code.name, "every third step"): (10, 320),
        site_of(code.name, "solve"): (30, 120),
        site_of(code.name, "solve again"): (30, 120),
    }
