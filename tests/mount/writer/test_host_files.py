"""The file that a host's ranks share: how few files a job leaves, and that no rank harms another."""

import os
import select
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from harness import RANKFS, TIMEOUT, Cat, run, run_files, wait_for
from host_files import HEAD_SIZE, SLOT_SIZE, ranks_with, slots
from mpi_jobs import MPICH
from ticks import read_ticks, tally, whole  # noqa: F401 (a fixture)
from verdicts import TIMEOUT_OPTION, await_verdict

each_filesystem = pytest.mark.parametrize("network", [False, True], ids=["local", "network"])


def prepare(tracer, network, prefix=(), **variables):
    rank = tracer(env={"RANKFS_RECORD": "recent", **variables}, prefix=prefix)
    if network:
        rank.fault("network")
    return rank


def start(tracer, source, number, size, network=False, **options):
    rank = prepare(tracer, network, **options)
    assert rank.open(source, number, size) == 0
    return rank


def ticks_of(source, rank):
    return read_ticks([*Cat(source).command, f"rank{rank}.jsonl"])


def kinds_of_files(source):
    return sorted(path.suffix if path.name.startswith("host-") else path.name for path in run_files(source, "*"))


@pytest.mark.parametrize("record", ["recent", "all"])
def test_a_hung_job_leaves_a_few_files_for_its_host(source, record):
    with MPICH.start(source, 8, "hung_messages", "wrong_tag", options=[*TIMEOUT_OPTION, "--record", record]):
        await_verdict(Cat(source), ("deadlock", "tag-mismatch", [0, 1]))
        wait_for(lambda: {0, 1} <= set(ranks_with(source, "stacks")) & set(ranks_with(source, "dumps")))
        kinds = {kind for kind in kinds_of_files(source) if not kind.startswith(("rankfs.", ".new"))}
    logs = {f"rank{rank}.0.log" for rank in range(8) if record == "all"}
    assert kinds - {".samples", ".names"} == {".ranks", "control", *logs}
    assert len(run_files(source, "*.ranks")) == 1 and Cat(source).events(1)


def has_been_stopped(rank):
    return Path(f"/proc/{rank.pid}/stat").read_text().rpartition(") ")[2].startswith("T")


def ask_until_struck(rank, commands):
    """Gives how many of the commands were answered before the rank died or was stopped."""
    for done, command in enumerate(commands):
        with suppress(BrokenPipeError):  # it may die between commands
            rank.send(*command)
        wait_for(lambda: has_been_stopped(rank) or select.select([rank.process.stdout], [], [], 0.002)[0])
        if has_been_stopped(rank) or not rank.process.stdout.readline():
            return done
    return len(commands)


@each_filesystem
@pytest.mark.parametrize("fault", ["kill", "stop"])
def test_a_rank_that_fails_at_any_write_harms_no_other(fault, network, tracer, tmp_path, tally):
    """Rank 1 takes its slot, writes events and a snapshot, and closes, until it gets through."""
    for step in range(1, 100):
        source = tmp_path / str(step)
        before = start(tracer, source, 0, 3, network)
        before.events(100)
        victim = prepare(tracer, network)
        victim.fault(fault, step)
        commands = [("open", source, 1, 3), ("events", 3000, 0), ("request", "x"), ("sync",), ("close",)]
        done = ask_until_struck(victim, commands)

        after = start(tracer, source, 2, 3, network)
        for rank in before, after:
            rank.events(3000)
            assert rank.close() == 0
        assert [ticks_of(source, number) for number in (0, 2)] == [{0: whole(3100)}, {0: whole(3000)}]
        if fault == "stop" and done < len(commands):
            victim.process.send_signal(signal.SIGCONT)
            assert victim.answer() >= 0
            for command in commands[done + 1 :]:
                assert victim.ask(*command) >= 0
        victim.destroy()
        run(RANKFS, "--seal", source)

        states = Cat(source).states()
        assert states[0::2] == ["complete"] * 2 and states[1] != "error", Cat(source).text("status")
        assert [ticks_of(source, number) for number in (0, 2)] == [{0: whole(3100)}, {0: whole(3000)}]
        if fault == "stop" or done >= 2:
            assert ticks_of(source, 1) == {0: whole(3000)}
        tally.faults += 1
        tally.checked += 6100
        if done == len(commands):
            break
    assert 15 < step < 99


def test_damage_to_one_rank_s_bytes_leaves_the_others_whole(tracer, source):
    ranks = [start(tracer, source, number, 3, RANKFS_PROGRESS_TIMEOUT="0.05") for number in range(3)]
    for rank in ranks:
        rank.events(2000)
        rank.wait_begin("a message")
    wait_for(lambda: ranks_with(source, "dumps") == [0, 1, 2])
    for rank in ranks:
        rank.close()
    others = [*Cat(source).command, "rank0.jsonl", "rank2.jsonl", "dumps/rank0.txt", "dumps/rank2.txt"]
    expected = run(*others).stdout

    slot = slots(source)[1]
    intact = slot.path.read_bytes()
    for offset, size in (slot.entry, 16), (slot.offset, SLOT_SIZE), slot.pieces("log")[0]:
        slot.write(offset - slot.offset, b"\xa5" * size)
        assert Cat(source).states() == ["complete", "error", "complete"]
        assert slot.path.name in Cat(source).ranks()[1]["note"] and run(*others).stdout == expected
        slot.path.write_bytes(intact)
    slot.write(-slot.offset, b"\xa5" * 64)
    assert Cat(source).states() == ["complete"] * 3


@pytest.mark.parametrize("size", [100, HEAD_SIZE])
def test_the_ranks_of_a_file_that_is_cut_short_are_not_said_to_be_missing(tracer, source, size):
    for number in range(2):
        start(tracer, source, number, 2).close()
    os.truncate(slots(source)[0].path, size)
    assert Cat(source).states() == ["error"] * 2
    assert Cat(source).json("diagnosis.json")["suspects"] == []


def test_two_traces_of_one_rank_are_an_error_and_neither_is_believed(tracer, source):
    start(tracer, source, 0, 1).close()
    path = slots(source)[0].path
    shutil.copy(path, path.with_name(f"host-{1:016x}.ranks"))
    (status,) = Cat(source).ranks()
    assert status["state"] == "error" and "several traces claim" in status["note"]


@pytest.mark.parametrize("folders", ["own", "none"])
def test_ranks_with_no_memory_in_common_have_a_file_each(tracer, source, tmp_path, folders):
    ranks = []
    for number in range(3):
        spools = tmp_path / str(number)
        if folders == "own":
            spools.mkdir()
        ranks.append(start(tracer, source, number, 3, True, RANKFS_SPOOL_DIR=str(spools)))
        ranks[-1].events(1000)
    assert len(run_files(source, "*.ranks")) == 3
    again = start(tracer, source, 1, 3, True)
    assert len(run_files(source, "rankfs.run")) == 2, "a place that another file has is taken"
    for rank in again, *ranks:
        assert rank.close() == 0
    view = Cat(source, "run=run")
    assert [read_ticks([*view.command, f"rank{n}.jsonl"]) for n in range(3)] == [{0: whole(1000)}] * 3


@each_filesystem
def test_ranks_that_start_and_write_at_once_share_one_file(network, tracer, source):
    ranks = [prepare(tracer, network) for _ in range(16)]

    def work(number):
        assert ranks[number].open(source, number, len(ranks)) == 0
        for _ in range(5):
            ranks[number].events(2000)
            assert ranks[number].sync() == 0
        assert ranks[number].close() == 0

    with ThreadPoolExecutor(len(ranks)) as pool:
        list(pool.map(work, range(len(ranks)), timeout=TIMEOUT))
    assert kinds_of_files(source) == [".ranks", "control", "rankfs.run"]
    assert all(ticks_of(source, number) == {0: whole(10_000)} for number in range(len(ranks)))


def test_a_log_in_the_host_s_file_keeps_to_its_cap(tracer, source):
    rank = start(tracer, source, 0, 1, RANKFS_MAX_SIZE="256K")
    for _ in range(100):
        rank.events(5000)
        rank.sync()
    rank.close()
    view = Cat(source)
    (status,) = view.ranks()
    assert read_ticks([*view.command, "rank0.jsonl.1", "rank0.jsonl"])[0] == (status["expired"], 499_999, status["events"])
    assert slots(source)[0].path.stat().st_blocks * 512 < 300 << 10


def test_a_follower_of_a_log_in_the_host_s_file_gets_each_line_once(tracer, source, mount, spawn, tmp_path):
    ranks, view = [start(tracer, source, number, 2) for number in range(2)], mount(source)
    with (tmp_path / "copy").open("wb") as copy:
        spawn("tail", "-fc+1", "-s0.01", view.path / "rank0.jsonl", stdout=copy)
    for _ in range(20):
        for rank in ranks:
            rank.events(1000)
            rank.sync()
    ranks[0].events(500)
    ranks[0].kill()
    wait_for(lambda: (tmp_path / "copy").read_bytes().count(b"\n") == 20_500)
    assert read_ticks(["cat", tmp_path / "copy"]) == {0: whole(20_500)}
