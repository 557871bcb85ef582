"""One rank that a test steers call by call: the other end of tests/programs/tracer.c.

Import the `tracer` fixture from here. It opens a trace, and kills the rank when the test ends:

    rank = tracer(source, rank=0, size=2, env={"RANKFS_RUN": "a"})
    rank.events(1000)
    rank.close()

Each method returns when the library's call has.
"""

import mmap
import os
import select
import signal
import struct
import subprocess
import tempfile
from contextlib import suppress
from urllib.parse import quote

import pytest
from harness import PROGRAMS, TIMEOUT

TRACER = PROGRAMS / "tracer"
SERIES_SIZE = 128
SERIES_LIMIT = 1024


def encode(word):
    return "%" if word is None else quote(word if isinstance(word, bytes) else str(word))


def encode_value(value):
    if value is None:
        return "n"
    if isinstance(value, bytes):
        return b"s" + value
    return {int: "i", float: "f", str: "s"}[type(value)] + str(value)


class Tracer:
    """`prefix` is a command to run it under. Other options are Popen's."""

    def __init__(self, env=None, prefix=(), **options):
        self.stderr = tempfile.TemporaryFile()
        with tempfile.TemporaryFile() as counts:
            counts.truncate(SERIES_SIZE * SERIES_LIMIT)
            self.counts = mmap.mmap(counts.fileno(), 0)
            self.process = subprocess.Popen(
                [*map(str, prefix), TRACER, str(counts.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env={**os.environ, **(env or {})},
                pass_fds=[counts.fileno()],
                start_new_session=True,
                **{"stderr": self.stderr, **options},
            )
        self.pid = self.process.pid

    def send(self, *words):
        self.process.stdin.write(" ".join(map(encode, words)).encode() + b"\n")
        self.process.stdin.flush()

    def answer(self):
        ready = select.poll()
        ready.register(self.process.stdout, select.POLLIN)
        assert ready.poll(TIMEOUT * 1000), "the tracer does not answer"
        line = self.process.stdout.readline()
        assert line, f"the tracer has ended: {self.warnings()}"
        return int(line)

    def ask(self, *words):
        self.send(*words)
        return self.answer()

    def open(self, source=None, rank=-1, size=-1):
        """Like sync and close, returns 0 or a negative errno."""
        return self.ask("open", source, rank, size)

    def sync(self):
        return self.ask("sync")

    def close(self):
        return self.ask("close")

    def events(self, count, threads=0):
        """Records `count` events on the main thread, or on each of so many new ones.

        They are instants named "tick" with args {"thread": T, "n": N}. Each T, of which the main
        thread's is 0, counts from 0 and goes on where it stopped. Calls with `threads` start new
        ones, so their events may be shown before those of an earlier call.
        """
        self.ask("events", count, threads)

    def flood(self, threads=1, pause=0.0):
        """Records such events in the background until stop(), with `pause` seconds after each."""
        self.ask("flood", threads, int(pause * 1e9))

    def stop(self):
        self.ask("stop")

    def returned(self, thread=0):
        """How many calls for that thread's numbered events have returned, also after a kill."""
        return struct.unpack_from("q", self.counts, thread * SERIES_SIZE)[0]

    def define(self, name, fields=None):
        return self.ask("define", name, fields)

    def begin(self, kind, *values):
        """`kind` is from define(). Values are int, float, str, bytes, or None for NULL."""
        self.ask("begin", kind, *map(encode_value, values))

    def instant(self, kind, *values):
        self.ask("instant", kind, *map(encode_value, values))

    def end(self, kind):
        self.ask("end", kind)

    def request(self, text):
        return self.ask("request", text)

    def update(self, request, text):
        self.ask("update", request, text)

    def done(self, request):
        self.ask("done", request)

    def wait_begin(self, what):
        """The rank counts as blocked until wait_end(), but still takes commands."""
        self.ask("wait_begin", what)

    def wait_end(self):
        self.ask("wait_end")

    def debug(self, text):
        """Returns how often RANKFS_DEBUG evaluated its argument."""
        return self.ask("debug", text)

    def level(self):
        return self.ask("level")

    def fork(self):
        """A child records, syncs and exits. Returns its wait status."""
        return self.ask("fork")

    def fork_and_stay(self):
        """Returns the pid of a child that sleeps until the test ends."""
        return self.ask("fork_and_stay")

    def end_process(self, how=0):
        """Ends with no close, by an exit code, "abort" or "pthread_exit". Returns the status."""
        self.send("end_process", how)
        return self.process.wait(TIMEOUT)

    def fault(self, name, amount=100):
        """Injects a fault of tests/programs/faults.h, or with "none" ends it.

        Returns how many have been injected so far.
        """
        return self.ask("fault", name, amount)

    def kill(self, number=signal.SIGKILL):
        self.process.send_signal(number)
        return self.process.wait(TIMEOUT)

    def warnings(self):
        """The lines of its standard error so far."""
        return os.pread(self.stderr.fileno(), 1 << 20, 0).decode().splitlines()

    def destroy(self):
        if self.counts.closed:
            return
        try:
            os.killpg(self.pid, signal.SIGKILL)
        except ProcessLookupError:
            pass
        self.process.wait(TIMEOUT)
        for each in self.process.stdin, self.process.stdout, self.stderr, self.counts:
            with suppress(BrokenPipeError):  # a command that came too late
                each.close()


@pytest.fixture
def tracer():
    """tracer(source, rank, size, ...) gives a Tracer with an open trace; tracer() one without."""
    tracers = []

    def start(source=None, rank=0, size=1, **options):
        tracers.append(Tracer(**options))
        if source is not None:
            assert tracers[-1].open(source, rank, size) == 0, tracers[-1].warnings()
        return tracers[-1]

    yield start
    for each in tracers:
        each.destroy()
