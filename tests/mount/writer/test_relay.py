"""On a network filesystem, one rank of a host carries the routine traffic of all of them."""

import signal
from pathlib import Path

import pytest
from harness import Cat, run_files, wait_for

SIZE = 4


def start(tracer, source, **variables):
    ranks = [tracer(env={"RANKFS_RECORD": "recent", **variables}) for _ in range(SIZE)]
    for number, rank in enumerate(ranks):
        rank.fault("network")
        assert rank.open(source, number, SIZE) == 0
    return ranks


def changes(source, pattern):
    return {path.name: path.stat().st_mtime_ns for path in run_files(source, pattern)}


def await_relay(source):
    """Until the host's beats have been written twice, and no rank's own slot meanwhile."""

    def is_quiet():
        own = changes(source, "host-*.ranks")
        for _ in range(2):
            beats = changes(source, "host-*.beats")
            wait_for(lambda: changes(source, "host-*.beats") != beats)
        return changes(source, "host-*.ranks") == own

    wait_for(is_quiet)


def test_busy_ranks_write_nothing_of_their_own_and_still_obey_control(tracer, source, mount):
    ranks, view = start(tracer, source), mount(source)
    for rank in ranks:
        rank.flood(1, pause=1e-3)
    await_relay(source)
    assert view.states() == ["running"] * SIZE and len(changes(source, "host-*.beats")) == 1

    view.write("control/trace_level", 2)
    wait_for(lambda: [rank.level() for rank in ranks] == [2] * SIZE)
    wait_for(lambda: view.text("control/applied") == f"{SIZE}/{SIZE}\n")
    for rank in ranks:
        rank.stop()
        assert rank.close() == 0
    assert view.states() == ["complete"] * SIZE and not changes(source, "host-*.beats")


def test_a_stall_is_seen_whichever_ranks_have_stopped_or_died(tracer, source):
    ranks, view = start(tracer, source, RANKFS_PROGRESS_TIMEOUT="0.3"), Cat(source)
    await_relay(source)
    ranks[0].kill()
    ranks[1].process.send_signal(signal.SIGSTOP)
    ranks[2].wait_begin("a message")
    wait_for(lambda: view.states() == ["dead", "silent", "stalled", "running"])
    beats = changes(source, "host-*.beats")
    wait_for(lambda: changes(source, "host-*.beats") != beats)


@pytest.mark.slow
@pytest.mark.parametrize("step", range(1, 7))
def test_the_others_beat_on_whichever_write_the_relaying_rank_dies_in(tracer, source, step):
    ranks, view = start(tracer, source, RANKFS_PROGRESS_TIMEOUT="0.3"), Cat(source)
    await_relay(source)
    (beats,) = run_files(source, "host-*.beats")
    (relaying,) = (rank for rank in ranks if beats in map(Path.resolve, Path(f"/proc/{rank.pid}").glob("task/*/fd/*")))
    relaying.send("fault", "kill", step)
    assert relaying.process.wait(60) == -signal.SIGKILL
    for rank in ranks:
        if rank is not relaying:
            rank.wait_begin("a message")
    wait_for(lambda: view.states() == ["dead" if rank is relaying else "stalled" for rank in ranks])
    await_relay(source)
