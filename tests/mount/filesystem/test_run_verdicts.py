"""Finding the run that went wrong."""

from foreign import kineto, write
from harness import BUILD, Cat, run
from mpi_jobs import MPICH


def launch(source, name, *program):
    MPICH.run(source, 3, *program, env={"RANKFS_RUN": name}, check=False)


def verdicts(view):
    """On a busy machine any job may be slow."""
    return {each["run"]: "ok" if each["verdict"] == "slow" else each["verdict"] for each in view.json("runs.json")["runs"]}


def test_the_diagnosis_tells_of_other_recent_runs_that_went_wrong(source, mount):
    view = mount(source)
    launch(source, "first", "scenarios", "none")
    view.write("control/run", "first")
    assert verdicts(view) == {"first": "ok"} and view.states() == ["complete"] * 3
    alone = view.text("diagnosis")
    assert "recent run" not in alone

    launch(source, "second", "mishaps", "calls_abort")
    launch(source, "third", "scenarios", "none")
    assert verdicts(view) == verdicts(Cat(source)) == {"first": "ok", "second": "crashed", "third": "ok"}
    line = "another recent run went wrong: second (crashed); see runs, and choose one with -o run=NAME\n"
    assert view.text("diagnosis") == alone + line
    assert Cat(source).text("diagnosis").endswith(line)
    assert "recent run" not in Cat(source, "run=second").text("diagnosis")

    (source / "third").chmod(0o755)  # those who may now read it must not learn of the others
    assert "recent run" not in Cat(source).text("diagnosis")


def test_a_large_run_has_the_verdict_that_was_stored_at_its_end(source):
    run(BUILD / "tests/bench/make_job", source, 1000, "hang", "events=0")
    (folder,) = source.iterdir()
    assert verdicts(Cat(source)) == {folder.name: "deadlock"}
    for stored, expected in [("heading\ncrashed: rank 1\n", "crashed"), ("heading\nno verdict", "deadlock")]:
        (folder / "rankfs.ended").write_text(stored)
        assert verdicts(Cat(source)) == {folder.name: expected}


def test_another_tool_s_large_files_are_not_read_for_a_verdict(source):
    write(source, {"rank0.json": kineto(padding="x" * (5 << 20))})
    assert verdicts(Cat(source)) == {"kineto": None}
