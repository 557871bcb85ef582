"""Clocks that are an hour apart change no verdict."""

import sysconfig
from pathlib import Path

import pytest
from harness import RANKFS_RUN, Cat, wait_for
from mpi_jobs import MPICH, sanitizer_environment
from verdicts import TIMEOUT_OPTION, await_verdict, verdict

FAKETIME = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"), "faketime/libfaketimeMT.so.1")

# Rank 0 is an hour ahead of rank 1, and rank 2 an hour behind.
SKEW = f"""
FAKETIME=$(printf %+dh $((1 - PMI_RANK))) FAKETIME_DONT_FAKE_MONOTONIC=1 LD_PRELOAD={FAKETIME} \
exec "$@"
"""


def start(source, program, name):
    MPICH.require(FAKETIME)
    if sanitizer_environment():
        pytest.skip("libfaketime cannot be loaded beside AddressSanitizer")
    rank = RANKFS_RUN, "-d", source, *TIMEOUT_OPTION, *MPICH.compile(program), name
    return MPICH.start(None, 3, Path("/bin/sh"), "-c", SKEW, "sh", *rank, cwd=source.parent)


def check_skew(view):
    starts = [view.events(rank)[0]["ts"] / 3600e9 for rank in range(3)]
    assert [round(each - starts[1]) for each in starts] == [1, 0, -1]


@pytest.mark.parametrize(
    "name, expected, busy",
    [
        ("wrong_tag", ("deadlock", "tag-mismatch", [0, 1]), []),
        ("endless_computation", ("waiting", None, [2]), [2]),
    ],
)
def test_a_hang(source, name, expected, busy):
    view = Cat(source)
    with start(source, "hung_messages", name):
        await_verdict(view, expected, busy)
    assert verdict(view) == expected
    check_skew(view)


@pytest.mark.parametrize(
    "name, expected",
    [
        ("segmentation_fault", ("crashed", None, [2])),
        ("one_slow_rank", ("straggler", None, [2])),
        ("balanced", ("ok", None, [])),
    ],
)
def test_a_job_that_ends(source, name, expected):
    view = Cat(source)
    with start(source, "mishaps", name) as job:
        job.wait()
    wait_for(lambda: set(view.states()) <= {"dead", "complete"})
    assert verdict(view) == expected
    check_skew(view)
