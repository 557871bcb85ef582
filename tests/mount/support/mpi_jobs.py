"""Compiles the programs in tests/programs/mpi on first use, and runs them under rankfs-run.

    @each_mpi
    def test_it(mpi, source):
        result = mpi.run(source, 2, "ring", options=["-l", "2"])     # to its end
        with mpi.start(source, 2, "hang", "an-argument") as job:     # killed when the block ends
            ...

A program is the NAME of NAME.c, NAME.cpp, NAME.F90 or NAME.py, or else a Path to run as it is.
"""

import contextlib
import functools
import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import BUILD, RANKFS_RUN, ROOT, TIMEOUT, compiled, missing, run, site_matching, wait_for

SOURCES = ROOT / "tests/programs/mpi"
OPEN_MPI_FOLDERS = ["btl_vader_backing_directory", "osc_sm_backing_directory", "orte_tmpdir_base"]
COMPILERS = {".c": "mpicc", ".cpp": "mpicxx", ".F90": "mpif90"}


@functools.cache
def sanitizer_environment():
    """An interposer built with AddressSanitizer needs its runtime in the program from the start."""
    options = json.loads((BUILD / "meson-info/intro-buildoptions.json").read_text())
    if not any(each["name"] == "b_sanitize" and "address" in each["value"] for each in options):
        return []
    runtime = run("cc", "-print-file-name=libasan.so").stdout.strip()
    return [
        "env",
        f"LD_PRELOAD={runtime}",
        "ASAN_OPTIONS=detect_leaks=0",
        "UBSAN_OPTIONS=halt_on_error=1",
    ]


def traced(source, *options):
    """The words that put rankfs-run before a command."""
    return [*sanitizer_environment(), RANKFS_RUN, "-d", source, *options]


def site_of(file, comment):
    """The site of the line in one of the programs that has that C comment."""
    return site_matching(SOURCES / file, rf"/\* {comment} \*/")


def descendants(pid):
    found = []
    with contextlib.suppress(OSError):  # it may end at any moment
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with contextlib.suppress(OSError):
                found += map(int, (thread / "children").read_text().split())
    return found + [each for child in found for each in descendants(child)]


def descendants_named(pid, name):
    found = []
    for each in descendants(pid):
        with contextlib.suppress(OSError):
            found += [each] * (Path(f"/proc/{each}/comm").read_text() == f"{name}\n")
    return found


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] in "ZX"
    except OSError:
        return True


class Job:
    """A running launcher. Its output goes to files, so it never blocks on a pipe."""

    def __init__(self, command, env, cwd):
        self.command = [str(word) for word in command]
        self.files = [tempfile.TemporaryFile("a+", errors="replace") for _ in range(2)]
        # A killed Open MPI job leaves its shared memory and its session folder behind.
        self.litter = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        litter = {f"OMPI_MCA_{name}": self.litter.name for name in OPEN_MPI_FOLDERS}
        self.process = subprocess.Popen(
            self.command,
            env={**os.environ, **litter, **env},
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=self.files[0],
            stderr=self.files[1],
            start_new_session=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self.litter.cleanup()
        for file in self.files:
            file.close()

    def output(self, stream=0):
        """What it has printed so far: 0 for standard output, 1 for standard error."""
        descriptor = self.files[stream].fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def wait(self, timeout=TIMEOUT):
        status = self.process.wait(timeout)
        return subprocess.CompletedProcess(self.command, status, self.output(0), self.output(1))

    def kill(self):
        """kill -9 of the launcher and all below it, as a scheduler would. Waits for their end."""
        if self.process.poll() is not None:
            return
        os.kill(self.process.pid, signal.SIGSTOP)
        pids = [self.process.pid, *descendants(self.process.pid)]
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)
        self.process.wait(TIMEOUT)
        wait_for(lambda: all(map(is_gone, pids)))


class Mpi:
    """One of Debian's MPIs."""

    def __init__(self, name, launcher_options, environment):
        self.name = name
        self.launcher = [f"mpirun.{name}", *launcher_options]
        self.environment = environment

    def require(self, *tools):
        """Checks that this MPI and the tools are installed."""
        for need in (BUILD / f"core/rank/librankfs-{self.name}.so", self.launcher[0], *tools):
            if not Path(need).exists() and not shutil.which(need):
                missing(f"{need} is missing")

    def compile(self, name, *flags):
        """Gives the command that runs a program."""
        if isinstance(name, Path):
            return [name]
        (source,) = SOURCES.glob(f"{name}.*")
        if source.suffix == ".py":
            return ["/usr/bin/python3", source]
        compiler = f"{COMPILERS[source.suffix]}.{self.name}"
        self.require(compiler)
        return [compiled(compiler, source, "-g", "-O0", *flags)]

    def start(
        self, source, size, program, *arguments, options=(), flags=(), env=None, cwd=None, once=False
    ):
        """`options` are rankfs-run's and `flags` the compiler's. With no `source` it runs bare.

        With `once`, rankfs-run goes before the launcher.
        """
        self.require()
        tracer = traced(source, *options) if source else []
        launcher = [*self.launcher, "-np", size]
        front = [*tracer, *launcher] if once else [*launcher, *tracer]
        command = [*front, *self.compile(program, *flags), *arguments]
        return Job(command, {**self.environment, **(env or {})}, cwd)

    def run(self, *arguments, check=True, timeout=TIMEOUT, **keywords):
        """Takes what start does, and gives a CompletedProcess."""
        with self.start(*arguments, **keywords) as job:
            result = job.wait(timeout)
        assert not check or result.returncode == 0, f"{result.returncode}\n{result.stderr}"
        return result


MPICH = Mpi("mpich", [], {})
OPEN_MPI = Mpi(
    "openmpi",
    ["--oversubscribe", "--bind-to", "none"],
    {
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        # Shared memory only, which spares each start a search for networks.
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": "self,vader",
        "OMPI_MCA_osc": "sm,pt2pt",
        "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
        "OMPI_MCA_mpi_yield_when_idle": "1",
    },
)

each_mpi = pytest.mark.parametrize("mpi", [MPICH, OPEN_MPI], ids=lambda mpi: mpi.name)
