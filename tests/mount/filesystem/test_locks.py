"""Stale profiler locks go, and nothing else does."""

import fcntl
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from harness import RANKFS, TIMEOUT, run, wait_for
from mounts import dead_pid, is_mounted, server  # noqa: F401


class Lock:
    def __init__(self, folder):
        self.file, self.guard = folder / "profiler.pid", folder / "profiler.lock"
        text = f"[lock profiler]\npid_file = {self.file}\nguard = {self.guard}\n"
        (folder / "locks.conf").write_text(text)
        self.option = f"config={folder}/locks.conf"

    def take(self, pid):
        self.file.write_text(str(pid))

    def clean(self, *flags, check=True):
        return run(RANKFS, "--clean-locks", *flags, "-o", self.option, check=check)


@pytest.fixture
def lock(tmp_path):
    return Lock(tmp_path)


def test_a_dead_holders_lock_goes(lock):
    assert lock.clean().stderr == ""
    for form in "{}", "{}\n", " {}\r\n":
        lock.take(form.format(dead_pid()))
        assert "is dead" in lock.clean().stderr
        assert not lock.file.exists() and not lock.guard.exists()


def test_a_zombies_lock_goes(lock):
    child = subprocess.Popen(["true"])
    os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
    lock.take(child.pid)
    assert "is a zombie" in lock.clean().stderr and not lock.file.exists()
    child.wait(TIMEOUT)


def test_a_reused_pids_lock_goes(lock, spawn):
    lock.take(spawn("sleep", 600).pid)
    os.utime(lock.file, (time.time() - 600,) * 2)
    assert "newer process" in lock.clean().stderr and not lock.file.exists()


def test_a_live_holders_lock_stays_until_it_is_released(lock, spawn):
    holder = spawn("sleep", 600)
    lock.take(holder.pid)
    holder.send_signal(signal.SIGSTOP)
    assert "is alive" in lock.clean().stderr
    assert "is alive" in lock.clean("--release", os.getpid()).stderr and lock.file.exists()
    lock.clean("--release", holder.pid)
    assert not lock.file.exists()


def test_a_holder_whose_first_thread_has_ended_is_alive(lock, spawn):
    script = """import ctypes, threading, time
threading.Thread(target=time.sleep, args=[600]).start()
ctypes.CDLL(None).pthread_exit(0)"""
    holder = spawn(sys.executable, "-c", script)
    wait_for(lambda: ") Z " in Path(f"/proc/{holder.pid}/stat").read_text())
    lock.take(holder.pid)
    assert "is alive" in lock.clean().stderr and lock.file.exists()


@pytest.mark.parametrize(
    "make, reason",
    [
        ('echo "$1" > target; ln -s target profiler.pid', "symbolic link"),
        ("mkfifo profiler.pid", "FIFO"),
        ("mkdir profiler.pid", "not a regular file"),
        ("touch profiler.pid", "empty"),
        ("echo 0 > profiler.pid", "no pid"),
        ('echo "-$1" > profiler.pid', "no pid"),
        ('echo "$1 and more" > profiler.pid', "no pid"),
        ("echo 99999999999999 > profiler.pid", "no pid"),
    ],
)
def test_what_is_no_lock_is_left_with_a_reason(lock, tmp_path, make, reason):
    run("sh", "-c", make, "sh", dead_pid(), cwd=tmp_path)
    before = sorted(os.listdir(tmp_path))
    assert reason in lock.clean().stderr
    assert sorted(os.listdir(tmp_path)) == before


def test_a_stale_lock_that_has_to_stay_fails_cleaning_but_not_mounting(lock, source, mount):
    lock.take(dead_pid())
    with open(lock.guard, "w") as guard:
        fcntl.flock(guard, fcntl.LOCK_EX)
        result = lock.clean(check=False)
        assert result.returncode == 1 and "another process holds it" in result.stderr
        assert "WARNING lock profiler" in mount(source, lock.option).text("log")
        assert lock.file.exists() and lock.guard.exists()


def test_a_guard_that_is_a_link_is_not_followed(lock, tmp_path):
    lock.take(dead_pid())
    lock.guard.symlink_to(tmp_path / "elsewhere")
    assert lock.clean(check=False).returncode == 1
    assert lock.file.exists() and not (tmp_path / "elsewhere").exists()


@pytest.mark.parametrize("ending", ["unmount", signal.SIGTERM, signal.SIGINT])
def test_locks_are_cleaned_at_mount_and_at_its_end(lock, source, server, ending):
    lock.take(dead_pid())
    view = server(source, lock.option)
    assert not lock.file.exists()
    view.bytes("status")
    lock.take(dead_pid())
    if ending == "unmount":
        run("fusermount3", "-u", view.path)
    else:
        view.process.send_signal(ending)
    assert view.process.wait(TIMEOUT) == 0
    assert not lock.file.exists() and not is_mounted(view.path)


def test_nolocks_leaves_them(lock, source, server):
    lock.take(dead_pid())
    view = server(source, lock.option, "nolocks")
    view.unmount()
    assert view.process.wait(TIMEOUT) == 0 and lock.file.exists()


# As rocprofiler does, it writes the pid file under the guard. It leaves a dead pid there, takes
# the lock for itself at a random moment, and sees that its own lock is still there a little later.
RACER = """
import fcntl, os, random, sys, time
file, guard, dead = sys.argv[1:]
random.seed(1)

def write_guarded(pid):
    while True:
        with open(guard, "a") as held:
            try:
                fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.stat(guard).st_ino != os.fstat(held.fileno()).st_ino:
                    continue
            except (BlockingIOError, FileNotFoundError):
                continue
            with open(file, "w") as out:
                out.write(pid)
            return os.unlink(guard)

while True:
    write_guarded(dead)
    time.sleep(random.random() * 0.0002)
    write_guarded(str(os.getpid()))
    time.sleep(0.0001)
    assert open(file).read() == str(os.getpid())
"""


def test_a_racing_profiler_never_loses_its_lock(lock, spawn, tmp_path):
    racer = spawn(sys.executable, "-c", RACER, lock.file, lock.guard, dead_pid())
    # One run of the program cleans the same lock 500 times.
    section = f"pid_file = {lock.file}\nguard = {lock.guard}\n"
    (tmp_path / "locks.conf").write_text("".join(f"[lock {n}]\n{section}" for n in range(500)))
    removals, deadline = 0, time.monotonic() + TIMEOUT
    while removals < 200 and racer.poll() is None and time.monotonic() < deadline:
        removals += lock.clean(check=False).stderr.count("removed")
    assert racer.poll() is None, "the racer's lock was removed"
    assert removals > 0
