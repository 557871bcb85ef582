"""rankfs-run catches faults, and neither the program nor its parent can tell."""

import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import PROGRAMS, RANKFS_CAT, RANKFS_RUN, TIMEOUT, Cat, missing, run, run_files, wait_for
from host_files import ranks_with
from mpi_jobs import is_gone, sanitizer_environment
from supervised_jobs import copy_of_build
from verdicts import told_verdicts, verdict

HANDLERS = PROGRAMS / "handlers"
AS_RANK = {"PMI_RANK": "0", "PMI_SIZE": "1"}


@pytest.fixture(autouse=True)
def no_sanitizer(tmp_path, monkeypatch):
    if sanitizer_environment():
        pytest.skip("a sanitizer has fault handlers of its own")
    monkeypatch.chdir(tmp_path)


def traced(source, *command, **options):
    return run(RANKFS_RUN, "--quiet", "-d", source, *command, check=False, **options)


def crash_files(source):
    return ranks_with(source, "crash")


@pytest.mark.parametrize(
    "case, status, crashed",
    [
        ("fault", -signal.SIGSEGV, True),
        ("looks", 0, False),
        ("exits", 7, True),
        ("raises", -signal.SIGSEGV, True),
        ("handles_once", -signal.SIGSEGV, True),
        ("returns_from_abort", -signal.SIGABRT, True),
        ("needs_stack", 7, True),
        ("probes", 0, False),
        ("collects_garbage", 0, False),
        ("resets_in_vfork", 7, True),
        ("child_faults", 0, False),
        ("all_threads_fault", -signal.SIGSEGV, True),
        ("starts_many_threads", 0, False),
    ],
)
def test_a_program_sees_and_ends_as_it_does_untraced(source, case, status, crashed):
    bare, result = run(HANDLERS, case, "untraced", check=False), traced(source, HANDLERS, case)
    assert bare.returncode == status
    assert (result.returncode, result.stdout) == (status, bare.stdout)
    assert told_verdicts(result.stderr) == ["crashed"] if crashed else result.stderr == ""
    assert bool(crash_files(source)) == crashed


def test_the_core_file_is_the_program_s_at_its_fault(source, tmp_path):
    pattern = Path("/proc/sys/kernel/core_pattern").read_text()
    most = resource.getrlimit(resource.RLIMIT_CORE)[1]
    if not pattern.startswith("core") or most == 0 or not shutil.which("gdb"):
        pytest.skip("this needs gdb, and core files in the working folder")

    def allow_cores():
        resource.setrlimit(resource.RLIMIT_CORE, (most, most))

    assert traced(source, HANDLERS, "fault", preexec_fn=allow_cores).returncode == -signal.SIGSEGV
    (core,) = tmp_path.glob("core*")
    commands = ["-ex", "bt 1", "-ex", "p $_siginfo._sifields._sigfault.si_addr"]
    lines = run("gdb", "-nx", "-batch", HANDLERS, core, *commands).stdout.splitlines()
    assert lines[-1].endswith("(void *) 0x10")
    assert any(line.startswith("#0") and "fault ()" in line for line in lines)


def test_a_fault_that_the_program_recovered_from_is_not_why_it_was_killed(source, spawn):
    process = spawn(
        RANKFS_RUN, "-d", source, HANDLERS, "recovers_and_waits", stdout=subprocess.PIPE
    )
    assert process.stdout.readline() == b"recovered\n"
    wait_for(lambda: not crash_files(source))
    process.terminate()
    process.communicate(timeout=TIMEOUT)
    assert "SIGSEGV" not in Cat(source).text("diagnosis")


def test_a_signal_from_another_process_is_no_crash_of_the_rank_s(source, spawn):
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = spawn(RANKFS_RUN, "-d", source, HANDLERS, "faults_when_told", **options)
    assert process.stdout.readline() == b"ready\n"
    os.kill(Cat(source).ranks()[0]["pid"], signal.SIGABRT)
    assert process.wait(TIMEOUT) == -signal.SIGABRT and not crash_files(source)


def test_a_rank_still_dies_while_its_rankfs_run_is_stopped(source, spawn):
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = spawn(RANKFS_RUN, "-d", source, HANDLERS, "faults_when_told", **options)
    assert process.stdout.readline() == b"ready\n"
    pid = Cat(source).ranks()[0]["pid"]
    process.send_signal(signal.SIGSTOP)
    process.stdin.close()
    wait_for(lambda: is_gone(pid))
    process.send_signal(signal.SIGCONT)
    assert process.wait(TIMEOUT) == -signal.SIGSEGV
    assert verdict(Cat(source)) == ("crashed", None, [0])


def test_a_rank_that_outlives_its_rankfs_run_starts_a_stand_in(source, tmp_path):
    script = f"(until [ -e go ]; do sleep 0.02; done; {HANDLERS} fault; echo $? >status) >log 2>&1 &"
    # From a folder with a space in its path, the preload can be found only while rankfs-run lives.
    run(*copy_of_build(tmp_path / "plain"), "--quiet", "-d", source, "sh", "-c", script)
    (tmp_path / "go").touch()
    status = tmp_path / "status"
    assert wait_for(lambda: status.exists() and status.read_text()) == "139\n"
    wait_for(lambda: "SEGV" in Cat(source).ranks()[0]["note"])
    assert crash_files(source)


def test_the_program_s_own_choice_of_who_may_trace_it_stands(source, tmp_path):
    if not shutil.which("strace"):
        missing("strace is missing")
    command = [RANKFS_RUN, "-d", source, HANDLERS, "admits_everyone"]
    run("strace", "-f", "-o", "calls", "-e", "trace=prctl", *command, check=False)
    lines = (tmp_path / "calls").read_text().splitlines()
    first, last = [line for line in lines if "PR_SET_PTRACER," in line]
    assert "ANY" not in first and "PR_SET_PTRACER_ANY" in last


def test_a_tool_that_crashes_in_a_rank_s_script_does_not_take_its_place(source):
    script = f"{HANDLERS} fault untraced; {HANDLERS} child_faults"
    assert traced(source, "sh", "-c", script, env=AS_RANK).returncode == 0
    assert len(run_files(source, "rankfs.run")) == 1
    assert Cat(source).states() == ["complete"]


def test_a_program_that_no_launcher_started_gets_no_trace_for_its_crash(source):
    assert traced(source, HANDLERS, "fault", "untraced").returncode == -signal.SIGSEGV
    assert not list(source.iterdir())


def test_one_rankfs_run_inside_another_records_a_crash_once(source):
    result = run(
        *[RANKFS_RUN, "-d", source] * 2, HANDLERS, "fault", "untraced", env=AS_RANK, check=False
    )
    assert (result.returncode, told_verdicts(result.stderr)) == (-signal.SIGSEGV, ["crashed"])
    assert len(crash_files(source)) == 1


@pytest.mark.parametrize("kills, is_blamed", [(3, False), (4, True)])
def test_memory_is_blamed_only_where_the_kernel_s_count_has_risen(source, kills, is_blamed):
    """The counters are a mock, in a mount namespace of the test's own."""
    if run("unshare", "-rm", "true", check=False).returncode:
        pytest.skip("no mount namespace can be made")
    # The stacks show that rankfs-run has heard of the rank, and so has read the first count.
    rank = f"""
        {HANDLERS} waits &
        until {RANKFS_CAT} {source} stacks 2>&- | grep -q main; do sleep 0.02; done
        printf 'oom 9\\noom_kill {kills}\\n' 1<>"$counter"; kill -9 $!; wait"""
    script = f"""
        mount -t tmpfs mock /sys/fs/cgroup
        counter=$(sed -n 's,^[0-9]*:memory:\\(.*\\),/sys/fs/cgroup/memory\\1/memory.oom_control,p' \\
            /proc/self/cgroup)
        export counter=${{counter:-/sys/fs/cgroup/memory.events}}
        mkdir -p "$(dirname "$counter")"; printf 'oom 9\\noom_kill 3\\n' >"$counter"
        timeout 50 "$1" -d {source} -t 0.1 sh -c "$0" """
    run("unshare", "-rm", "sh", "-ec", script, rank, RANKFS_RUN)
    assert ("for lack of memory" in Cat(source).text("diagnosis")) == is_blamed
