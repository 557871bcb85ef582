"""SOURCE may be left out, and settings need no mount."""

import pytest
from harness import RANKFS, RANKFS_CAT, Cat, run, wait_for
from mounts import finished_run


@pytest.mark.parametrize("env, folder", [({}, "rankfs-traces"), ({"RANKFS_DIR": "chosen"}, "chosen")])
def test_readers_have_the_same_default_source(tracer, tmp_path, env, folder):
    finished_run(tracer, tmp_path / folder, [3], "job")

    def here(*command):
        return run(*command, cwd=tmp_path, env=env).stdout

    view = Cat(tmp_path / folder)
    assert here(RANKFS_CAT, "rank0.jsonl") == view.text("rank0.jsonl")
    assert here(RANKFS_CAT, "control/record", "status") == view.text("control/record") + view.text("status")
    assert here(RANKFS_CAT, "--check") == ""
    assert here(RANKFS_CAT, "--check", "diagnosis") == view.text("diagnosis")
    (tmp_path / "mnt").mkdir()
    try:
        here(RANKFS, "mnt", "-o", "nolocks")
        assert here("cat", "mnt/rank0.jsonl") == view.text("rank0.jsonl")
    finally:
        run("fusermount3", "-uz", tmp_path / "mnt", check=False)


def test_a_source_may_have_the_name_of_a_path(tracer, tmp_path):
    finished_run(tracer, tmp_path / "runs", [3])
    assert run(RANKFS_CAT, "runs", "rank0.jsonl", cwd=tmp_path).stdout.count("\n") == 3


def test_a_source_alone_is_still_wrong_usage(tracer, source):
    finished_run(tracer, source, [3])
    for program in RANKFS, RANKFS_CAT:
        result = run(program, source, check=False)
        assert result.returncode == 2 and "expected SOURCE and " in result.stderr


def test_a_setting_reaches_a_live_rank_and_else_the_next_run(tracer, source):
    assert run(RANKFS_CAT, "--set", "progress_timeout=7", source, "control/progress_timeout").stdout == "7\n"
    tracer(source)
    view = Cat(source)
    assert not (source / "rankfs.next").exists() and view.text("control/progress_timeout") == "7\n"
    run(RANKFS_CAT, "--set", "record=recent", "--set", "dump=all", source)
    wait_for(lambda: view.text("control/applied") == "1/1\n" and view.text("dumps") == "rank0.txt\n")
    assert view.text("control/record") == "recent\n"


@pytest.mark.parametrize(
    "setting, message",
    [
        ("dump", "use NAME=VALUE"),
        ("colour=red", "no such setting"),
        ("=1", "no setting of the job's"),
        ("applied=1", "no setting of the job's"),
        ("run=latest", "no setting of the job's"),
        ("../status=1", "no such setting"),
        ("trace_level=3", "bad value '3'; use 0, 1 or 2"),
        ("record=all\nended 1", "bad value"),
    ],
)
def test_a_wrong_setting_is_refused_and_nothing_is_written(source, setting, message):
    result = run(RANKFS_CAT, "--set", setting, source, check=False)
    assert result.returncode == 2 and message in result.stderr
    assert not list(source.iterdir())
