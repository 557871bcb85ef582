"""compare/ sets the run that is shown against each other, by set-up and by place."""

import shutil

import pytest
from harness import BUILD, FIXTURES, Cat, line_matching, run
from mpi_jobs import MPICH, OPEN_MPI, SOURCES

FLAGS = ["-O2", "-fopenmp"]


def named(name):
    return {"RANKFS_RUN": name}


def make_runs(source, *names):
    run(BUILD / "tests/bench/make_job", source, 30, "events=0", "profile", "samples")
    for name in names:
        shutil.copytree(source / "large", source / name)
    shutil.rmtree(source / "large")


def test_the_greatest_change_is_first_although_lines_have_moved(source, mount, tmp_path):
    text = (SOURCES / "loads.c").read_text()
    edited = "\n" * 7 + text.replace("small, 0.15", "small, 1.15").replace("    for (int step", "\n\n    for (int step")
    (tmp_path / "edited.c").write_text(edited)
    run("mpicc.openmpi", "-g", *FLAGS, "edited.c", "-o", "edited", cwd=tmp_path)
    MPICH.run(source, 1, "loads", 2, 1, flags=FLAGS, env=named("before"))
    OPEN_MPI.run(source, 2, tmp_path / "edited", 2, 1, env=named("after"))

    view = mount(source)
    assert view.list("compare") == ["before", "before.json"]
    found = view.json("compare/before.json")
    assert found["runs"] == ["after", "before"] and found["seconds"][0] > 2 > found["seconds"][1] > 1
    assert found["setup"]["ranks"] == ["2", "1"]
    assert [version.split()[0] for version in found["setup"]["runtime"]] == ["Open", "MPICH"]
    assert {"command", "ranks", "runtime"} <= set(found["differs"]) and "hosts" not in found["differs"]

    def moved(mark, shift):
        line = line_matching(SOURCES / "loads.c", rf"/\* {mark} \*/")
        return f"edited.c:{line + shift}", f"loads.c:{line}"

    first = found["rows"][0]
    assert (first["site"], first["other_site"]) == moved("small", 7)
    assert (first["function"], first["call"]) == ("small", None)
    assert first["seconds"][0] - first["seconds"][1] == pytest.approx(1, rel=0.3)
    calls = [row for row in found["rows"] if row["call"]]
    assert len(calls) == 3 and all(row["other_site"] for row in calls)
    assert moved("barrier", 9) in [(row["site"], row["other_site"]) for row in calls]

    lines = view.text("compare/before").splitlines()
    assert lines[0].startswith("# after ran for ") and "# ranks: 2; the other had 1" in lines
    assert [line for line in lines if line[0] != "#"][1].split()[3:] == [*moved("small", 7), "small", "main", "running"]


def test_each_other_run_has_its_files_and_they_follow_the_run_that_is_shown(source, mount):
    make_runs(source, "a", "a.json", "b", "c" * 255)
    view = mount(source, "nolocks", "run=b")
    assert sorted(view.list("compare")) == ["a", "a.json", "a.json.json", "c" * 255]
    assert view.json("compare/a.json")["runs"] == ["b", "a"]
    assert view.json("compare/a.json.json")["runs"] == ["b", "a.json"]
    numbers = run("stat", "-c%i", *(view.path / "compare").iterdir()).stdout.split()
    assert len(set(numbers)) == 4
    for name in "b", "b.json", "absent", ".json":
        assert "No such file" in view.read(f"compare/{name}", check=False).stderr.decode()

    view.write("control/run", "a")
    assert view.json("compare/b.json")["runs"] == ["a", "b"]
    assert Cat(source, "run=a").text("compare/b") == view.text("compare/b")
    assert all(row["seconds"][0] == row["seconds"][1] for row in view.json("compare/b.json")["rows"])


def test_against_a_run_without_samples_the_time_outside_calls_is_one_row(source):
    make_runs(source, "new", "old")
    for file in source.glob("old/*.samples"):
        file.unlink()
    view = Cat(source, "run=new")
    assert "# not known of both: binding, threads, runtime\n# old lacks samples\n" in view.text("compare/old")
    (row,) = [row for row in view.json("compare/old.json")["rows"] if not row["call"]]
    assert row["doing"] == "all the time outside calls" and row["seconds"][0] == row["seconds"][1] > 0


def test_what_a_run_of_format_1_lacks_is_not_taken_for_zero(source):
    make_runs(source, "new")
    shutil.copytree(next((FIXTURES / "rankfs-1/source").glob("*/rankfs.run")).parent, source / "old")
    view = Cat(source, "run=new")
    assert "# old lacks a profile and samples\n" in view.text("compare/old")
    found = view.json("compare/old.json")
    assert found["seconds"] == [3600, None] and {row["seconds"][1] for row in found["rows"]} == {None}
