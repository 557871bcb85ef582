"""Nothing that hangs keeps rankfs-run from passing signals on, or from ending with its program."""

import contextlib
import fcntl
import os
import signal
import subprocess

import pytest
from harness import BUILD, FIXTURES, RANKFS_RUN, Cat, wait_for
from mounts import server  # noqa: F401 (a fixture)
from mpi_jobs import descendants, sanitizer_environment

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


MAPS_CODE = """
import ctypes, mmap, os, sys
with open(sys.argv[1]) as file:
    address = ctypes.CDLL(None).mmap(0, 1, mmap.PROT_EXEC, mmap.MAP_PRIVATE, file.fileno(), 0)
print(address != -1, flush=True)
input()
ctypes.CDLL(sys.argv[2]).rankfs_open(None, 0, 1)
print(flush=True)
input()
"""


def test_a_rank_whose_library_has_gone_out_of_reach_can_still_be_ended(source, server, spawn):
    if sanitizer_environment():
        pytest.skip("Python cannot load a library that needs a sanitizer's runtime")
    view = server(FIXTURES / "rankfs-1/source")
    files = [view.path / "rank0.jsonl", BUILD / "core/rank/librankfs.so"]
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    process = spawn(RANKFS_RUN, "-d", source, "/usr/bin/python3", "-c", MAPS_CODE, *files, **options)
    assert process.stdout.readline() == b"True\n"
    with hanging(view):
        process.stdin.write(b"\n")
        process.stdout.readline()
        assert Cat(source).states() == ["running"]
        process.terminate()
        assert process.wait(PATIENCE) == -signal.SIGTERM


def test_it_ends_though_nobody_reads_its_standard_error(source, spawn):
    reader, writer = os.pipe()
    with open(reader), open(writer, "wb", buffering=0) as full:
        full.write(bytes(fcntl.fcntl(full, fcntl.F_GETPIPE_SZ)))
        assert spawn(RANKFS_RUN, "-d", source, "sh", "-c", "exit 3", stderr=full).wait(PATIENCE) == 3
