"""Starts jobs that have no trace, and attaches to them."""

import contextlib
import re
import time
from dataclasses import dataclass
from pathlib import Path

from harness import RANKFS_RUN, Cat, run, wait_for
from mpi_jobs import site_of


def site(mark):
    return site_of("untraced.c", mark)


def await_ready(job, size):
    wait_for(lambda: job.output().count("ready") >= size or job.process.poll() is not None, timeout=120)
    assert job.process.poll() is None, job.output(1)


def sleeps_of(pid):
    """How often the main thread has gone to sleep or been stopped."""
    return int(re.search(r"^voluntary_ctxt_switches:\s*(\d+)", Path(f"/proc/{pid}/status").read_text(), re.M)[1])


def await_rest(pid):
    """A rank says that it is ready on its way to the place where it stays."""

    def is_at_rest():
        before = sleeps_of(pid)
        time.sleep(0.3)
        return "State:\tS" in Path(f"/proc/{pid}/status").read_text() and sleeps_of(pid) == before

    wait_for(is_at_rest)


@contextlib.contextmanager
def untraced(mpi, folder, case, size=2, source=None, **keywords):
    """A case of untraced.c, once all its ranks are where they stay. With a `source` it is traced."""
    with mpi.start(source, size, "untraced", case, flags=["-O2"], cwd=folder, **keywords) as job:
        await_ready(job, size)
        yield job


@dataclass
class Attachment:
    status: int
    text: str
    messages: str
    view: Cat

    @property
    def answer(self):
        """The exit status, the verdict and the suspects."""
        diagnosis = self.view.json("diagnosis.json")
        assert self.text and self.view.text("diagnosis").startswith(self.text)
        return self.status, diagnosis["verdict"], diagnosis["suspects"]

    @property
    def pids(self):
        return [rank["pid"] for rank in self.view.ranks()]


def attach(source, target, under=()):
    """`target` is a pid. Only a test with a PID namespace of its own may give "all"."""
    result = run(*under, RANKFS_RUN, "--attach", target, "-d", source, check=False)
    print(result.stdout, result.stderr)
    return Attachment(result.returncode, result.stdout, result.stderr, Cat(source))
