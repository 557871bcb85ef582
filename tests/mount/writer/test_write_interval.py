"""On a network filesystem, the time between a rank's writes grows with its job."""

import pytest
from harness import Cat, wait_for
from host_files import slots

LARGE = 1_000_000  # such a job's ranks write once a minute


def start(tracer, source, size=LARGE, network=True, **variables):
    """A rank that has just written, so that its whole interval lies ahead."""
    rank = tracer(env=variables)
    if network:
        rank.fault("network")
    assert rank.open(source, 0, size) == 0
    rank.events(1)
    assert rank.sync() == 0
    return rank


def numbers(source):
    return [event["args"]["n"] for event in Cat(source).events(0) if event["name"] == "tick"]


def await_heartbeat(source):
    """By the next one, the thread that would write the events has run."""
    slot = slots(source)[0]
    before = slot.read()
    wait_for(lambda: slot.read() != before)


@pytest.mark.parametrize("cause", ["sync", "close", "kill"])
def test_a_large_jobs_events_wait_until_something_happens(tracer, source, cause):
    rank = start(tracer, source)
    rank.events(99)
    await_heartbeat(source)
    assert numbers(source) == [0]
    getattr(rank, cause)()
    assert numbers(source) == list(range(100))


def test_a_stall_writes_them_at_once(tracer, source):
    rank = start(tracer, source, RANKFS_PROGRESS_TIMEOUT="0.2")
    rank.events(99)
    rank.wait_begin("a message")
    wait_for(lambda: numbers(source) == list(range(100)))


def test_many_events_do_not_wait_and_none_is_dropped(tracer, source):
    rank = start(tracer, source)
    rank.events(100_000)
    assert len(numbers(source)) > 60_000
    assert rank.close() == 0
    assert numbers(source) == list(range(100_001))


@pytest.mark.parametrize(
    "size, network", [(4, True), (2000, True), (LARGE, False)], ids=["small", "medium", "local"]
)
def test_other_jobs_events_come_unasked(tracer, source, size, network):
    start(tracer, source, size, network).events(99)
    wait_for(lambda: numbers(source) == list(range(100)))


def test_events_do_not_wait_where_a_kill_would_lose_them(tracer, source, tmp_path):
    start(tracer, source, RANKFS_SPOOL_DIR=str(tmp_path / "absent")).events(99)
    wait_for(lambda: numbers(source) == list(range(100)))
