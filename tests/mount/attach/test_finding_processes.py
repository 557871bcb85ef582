"""Which processes rankfs-run --attach takes for ranks, and what it says where it may not look."""

import os
import re
import shlex
import subprocess

import pytest
import pytorch_jobs
from attaching import attach, await_ready, await_rest, site, untraced
from harness import BUILD, RANKFS_RUN, Cat, missing, run
from mpi_jobs import MPICH, OPEN_MPI, Job, descendants

slow = pytest.mark.slow

OWN_PROCESSES = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]


def need_root():
    if os.geteuid():
        missing("only root can make namespaces and change users")


def test_all_finds_each_jobs_ranks_behind_scripts_and_not_their_children(source, tmp_path):
    need_root()
    wrapper = tmp_path / "wrapper"
    wrapper.write_text('#!/bin/sh\nsleep 1000 &\ntimeout 1000 "$@" | cat\n')
    wrapper.chmod(0o755)
    jobs = [
        shlex.join(map(str, [*mpi.launcher, "-np", size, wrapper, *mpi.compile("untraced", "-O2"), "children"]))
        for mpi, size in [(MPICH, 2), (OPEN_MPI, 3)]
    ]
    shell_in_a_step = "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 sleep 1000"
    script = " & ".join([*jobs, shell_in_a_step, "wait"])
    with Job([*OWN_PROCESSES, "sh", "-c", script], OPEN_MPI.environment, tmp_path) as job:
        await_ready(job, 5)
        first = descendants(job.process.pid)[0]
        found = attach(source, "all", under=["nsenter", "--pid", "--mount", f"--target={first}"])
    assert found.status == 3 and found.text.count("waiting: rank 1 stayed outside") == 2
    runs = Cat(source).json("runs.json")["runs"]
    assert sorted(row["ranks"] for row in runs) == [2, 3]
    for row in runs:
        diagnosis = Cat(source, f"run={row['run']}").json("diagnosis.json")
        assert [place["site"] for place in diagnosis["places"]] == [site("fifo")]
        assert len(diagnosis["waits"]) == row["ranks"] - 1


@slow
def test_one_rank_is_watched_alone_under_its_own_number(source, tmp_path):
    with untraced(OPEN_MPI, tmp_path, "fifo", size=3) as job:
        pid = attach(source, job.process.pid).pids[1]
        found = attach(source, pid)
    assert found.answer == (0, "unknown", []) and found.pids == [None, pid, None]
    assert site("fifo") in found.text and "ranks 0 and 2 were not watched" in found.text


def test_a_lone_process_is_one_rank_and_the_source_has_a_default(tmp_path, spawn):
    script = tmp_path / "lone.py"
    script.write_text("import time\nprint(flush=True)\ntime.sleep(1000)\n")
    # A batch script has the variables of a task, and is none.
    batch = {"SLURM_PROCID": "0", "SLURM_NTASKS": "4"}
    process = spawn("/usr/bin/python3", script, env=batch, stdout=subprocess.PIPE)
    process.stdout.readline()
    result = run(RANKFS_RUN, "--attach", process.pid, cwd=tmp_path)
    assert result.stdout.startswith("unknown: ") and "at lone.py:3" in result.stdout
    assert [rank["pid"] for rank in Cat(tmp_path / "rankfs-traces").ranks()] == [process.pid]


@pytest.mark.parametrize(
    "launcher, release",
    [
        ("fork", "pytorch"),
        pytest.param("torchrun", "pytorch", marks=slow),
        pytest.param("spawn", "pytorch-2.8", marks=slow),
        pytest.param("forkserver", "pytorch-2.10", marks=slow),
    ],
)
def test_pytorchs_ranks_are_found_without_their_launcher_or_their_loaders(source, launcher, release):
    with pytorch_jobs.start(None, 2, "untraced.py", launcher=launcher, release=release) as job:
        await_ready(job, 2)
        pids = [int(pid) for _, pid in sorted(re.findall(r"ready (\d+) (\d+)", job.output()))]
        for pid in pids:
            await_rest(pid)
        found = attach(source, job.process.pid)
    assert found.pids == pids
    assert found.answer == (3, "waiting", [1])
    assert pytorch_jobs.marked_line("untraced.py", "loader") in found.text
    worker = pytorch_jobs.marked_line("untraced.py", "worker")
    assert f"rank 1 waits for its DataLoader's worker, which is at {worker}" in found.text
    assert f"rank 0 waits in all_reduce at {pytorch_jobs.marked_line('untraced.py', 'sum')}" in found.text


@slow
def test_a_slow_pytorch_rank_is_not_taken_for_a_hung_one(source):
    with pytorch_jobs.start(None, 2, "untraced.py", "lag") as job:
        await_ready(job, 2)
        found = attach(source, job.process.pid)
    assert found.answer == (0, "unknown", [])
    assert found.view.json("hotspots.json")["places"][0]["site"] == pytorch_jobs.marked_line("untraced.py", "lag")


@pytest.mark.parametrize(
    "arguments, status, words",
    [
        (["--attach", "12x"], 2, "it takes the number of one process, or all"),
        (["--attach", "0"], 2, "it takes the number of one process, or all"),
        (["--attach", "2147483647", "./app"], 2, "./app does not go with --attach"),
        (["--attach", "2147483647", "--abort-after", "5"], 2, "--abort-after does not go with"),
        (["--attach", "2147483647"], 1, "there is no such process on this host"),
    ],
)
def test_wrong_usage_is_refused_and_leaves_nothing(source, arguments, status, words):
    result = run(RANKFS_RUN, "-d", source, *arguments, check=False)
    assert (result.returncode, result.stdout) == (status, "") and words in result.stderr
    assert not list(source.iterdir())


def test_a_source_that_cannot_be_written_is_named(tmp_path, spawn):
    (tmp_path / "file").touch()
    found = attach(tmp_path / "file/traces", spawn("sleep", "1000").pid)
    assert found.status == 1 and f"cannot store a run in {tmp_path}/file/traces" in found.messages


# Each script has processes and mounts of its own, so it changes nothing for others. $RUN is
# rankfs-run, which it may run whoever it is.
START = "{} sleep 1000 & until grep -qs sleep /proc/$!/comm; do :; done; "
AS_NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups"
NO_READING = "/mnt/tests/programs/without_reading"
REFUSALS = {
    "no-ranks": ("$RUN --attach all", "none of your processes on"),
    "other-user": (START.format("") + f"{AS_NOBODY} $RUN --attach $!", "it belongs to the user root"),
    "hidepid": (
        "mount -o remount,hidepid=2 /proc; " + START.format("") + f"{AS_NOBODY} $RUN --attach $!",
        "mounted with hidepid",
    ),
    "capability": (
        START.format("") + "setpriv --bounding-set=-sys_ptrace $RUN --attach $!",
        "--cap-add SYS_PTRACE",
    ),
    "seccomp": (START.format("") + f"{NO_READING} $RUN --attach $!", "a seccomp filter forbids"),
    "yama": (
        "mount -t tmpfs own /proc/sys/kernel; mkdir /proc/sys/kernel/yama; "
        "echo 1 >/proc/sys/kernel/yama/ptrace_scope; "
        + START.format(AS_NOBODY)
        + f"{NO_READING} {AS_NOBODY} $RUN --attach $!",
        "kernel.yama.ptrace_scope is 1. Attach as root, or have root run sysctl",
    ),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_where_it_may_not_look_it_names_the_setting(source, case):
    need_root()
    script, words = REFUSALS[case]
    reachable = 'mount --bind "$BUILD" /mnt; RUN=/mnt/core/supervisor/rankfs-run; '
    env = {"BUILD": str(BUILD), "RANKFS_DIR": str(source)}
    result = run(*OWN_PROCESSES, "sh", "-ec", reachable + script, env=env, check=False)
    assert (result.returncode, result.stdout) == (1, "") and words in result.stderr
    assert not list(source.iterdir())
