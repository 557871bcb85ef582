"""Nothing that hangs keeps rankfs-run from passing signals on, or from ending with its program."""

import contextlib
import fcntl
import os
import signal
import subprocess

from harness import RANKFS_RUN, wait_for
from mounts import server  # noqa: F401 (a fixture)
from mpi_jobs import descendants

PATIENCE = 20


@contextlib.contextmanager
def hanging(view):
    """A mount whose server is stopped stands for a network filesystem that does not answer."""
    view.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, view.process.pid, os.WSTOPPED)
    try:
        yield
    finally:
        view.process.send_signal(signal.SIGCONT)


def test_a_program_whose_file_cannot_be_reached_can_still_be_ended(source, server, spawn):
    view = server(source)
    with hanging(view):
        process = spawn(RANKFS_RUN, "--quiet", "-d", source, view.path / "program")
        wait_for(lambda: descendants(process.pid))
        process.terminate()
        assert process.wait(PATIENCE) == -signal.SIGTERM


def test_it_ends_though_the_program_s_file_has_gone_out_of_reach(source, server, spawn):
    view = server(source)
    options = {"env": {"PATH": f"{view.path}:/bin"}, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = spawn(RANKFS_RUN, "-d", source, "sh", "-c", "echo; read line", **options)
    process.stdout.readline()
    with hanging(view):
        process.terminate()
        assert process.wait(PATIENCE) == -signal.SIGTERM


def test_it_ends_though_nobody_reads_its_standard_error(source, spawn):
    reader, writer = os.pipe()
    with open(reader), open(writer, "wb", buffering=0) as full:
        full.write(bytes(fcntl.fcntl(full, fcntl.F_GETPIPE_SZ)))
        assert spawn(RANKFS_RUN, "-d", source, "sh", "-c", "exit 3", stderr=full).wait(PATIENCE) == 3
