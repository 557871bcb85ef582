"""A job's start costs the same however many runs SOURCE holds, and its run is then the newest."""

import shutil

import pytest
from harness import FIXTURES, Cat, run
from tracer import TRACER

LAUNCH = {"PMI_RANK": "0", "PMI_SIZE": "1", "PMI_JOBID": "1"}


def add_old_runs(source, names):
    """They are runs of format 1."""
    for name in names:
        (source / name).mkdir()
        shutil.copy(FIXTURES / "rankfs-1/source/run/rankfs.run", source / name)


def count_calls(source, calls, env):
    log = source.parent / "strace"
    strace = ["strace", "--follow-forks", "-y", "--output", log, f"--trace={calls}"]
    script = "open % -1 -1\nclose\n"
    # The search for leaks does not work under strace.
    env = {**env, "RANKFS_DIR": str(source), "ASAN_OPTIONS": "detect_leaks=0"}
    result = run(*strace, TRACER, input=script, env=env)
    assert result.stdout.split() == ["0", "0"]
    calls = [line for line in log.read_text().splitlines() if "resumed>" not in line]
    return sum(str(source) in line for line in calls)


def newest(source):
    return Cat(source).json("status.json")["run"]


@pytest.mark.parametrize("env", [LAUNCH, {"RANKFS_RUN": "job"}], ids=["new-name", "used-name"])
def test_a_start_does_not_open_the_old_runs(env, source, tmp_path):
    alone = count_calls(tmp_path / "empty", "openat", env)
    add_old_runs(source, [f"other-{n}" for n in range(200)] + [f"job~{n}" for n in range(2, 200)])
    # Two opens for each of the last 16 runs of its name, which may be starting at the same time.
    assert count_calls(source, "openat", env) <= alone + (0 if env is LAUNCH else 32)


def test_a_launch_with_a_name_of_its_own_does_not_even_list_them(source, tmp_path):
    alone = count_calls(tmp_path / "empty", "getdents64", LAUNCH)
    add_old_runs(source, [f"{n:0200}" for n in range(400)])
    assert count_calls(source, "getdents64", LAUNCH) == alone


def test_a_new_run_is_newer_than_those_of_format_1(tracer, source):
    add_old_runs(source, ["z"])
    tracer(source, env={"RANKFS_RUN": "a"})
    assert newest(source) == "a"


def test_runs_keep_their_order_and_numbers_when_old_ones_are_removed(tracer, source):
    for name in "z", "job", "job", "job":
        tracer(source, env={"RANKFS_RUN": name}).close()
    for name in "job", "job~2":
        shutil.rmtree(source / name)
    tracer(source, env={"RANKFS_RUN": "job"}).close()
    assert newest(source) == "job~4"
    tracer(source, env={"RANKFS_RUN": "a"}).close()
    assert newest(source) == "a"
