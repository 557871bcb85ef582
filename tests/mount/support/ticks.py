"""Checks the tracer's numbered events by the million, and counts them for the fault tests."""

import subprocess
import sys
from collections import namedtuple

import pytest
from harness import PROGRAMS, TIMEOUT

Series = namedtuple("Series", "first last count")


def read_ticks(command, prefixes=()):
    """Gives a Series for each thread in the command's output, which check_ticks.c must accept."""
    with subprocess.Popen(["timeout", str(TIMEOUT), *command], stdout=subprocess.PIPE) as reader:
        checker = subprocess.run(
            [PROGRAMS / "check_ticks", *prefixes], stdin=reader.stdout, capture_output=True
        )
    assert (checker.returncode, reader.returncode) == (0, 0), checker.stderr
    rows = [[int(word) for word in line.split()] for line in checker.stdout.splitlines()]
    return {thread: Series(*rest) for thread, *rest in rows}


def whole(count):
    return Series(0, count - 1, count)


class Tally:
    def __init__(self):
        self.faults = self.checked = self.lost = self.given_up = 0

    def __str__(self):
        return (
            f"{self.faults} faults injected, {self.checked} events checked, "
            f"{self.lost} lost against a promise, {self.given_up} lost within the promises"
        )


@pytest.fixture
def tally(request, capfd):
    """Counts that are printed when the test ends."""
    counts = Tally()
    yield counts
    with capfd.disabled():
        print(f"\n{request.node.name}: {counts}", file=sys.stderr)
    assert counts.faults > 0 and counts.checked > 0 and counts.lost == 0
