"""record=recent: what is written and when, and what each way of ending keeps."""

import os
import random
import time
from pathlib import Path

import pytest
from harness import RANKFS, Cat, run, wait_for
from host_files import slots
from mpi_jobs import each_mpi
from verdicts import TIMEOUT_OPTION, await_verdict

RECENT = {"RANKFS_RECORD": "recent"}
KEPT = 10_000


def account(view, rank=0):
    """For each thread of the tracer, the numbers that are shown. Gaps must explain the others."""
    shown, passed_over, next_number = {}, {}, {}
    for line in view.events(rank):
        tid = line["tid"]
        if line["name"] == "rankfs.gap":
            passed_over[tid] = passed_over.get(tid, 0) + line["args"]["events"]
            continue
        assert line["args"]["n"] == next_number.get(tid, 0) + passed_over.pop(tid, 0)
        next_number[tid] = line["args"]["n"] + 1
        shown.setdefault(line["args"]["thread"], []).append(line["args"]["n"])
    return shown


def ends_with_the_newest(numbers, count):
    kept = min(count, KEPT)
    return numbers[-kept:] == list(range(count - kept, count))


def test_a_healthy_rank_writes_its_events_only_at_its_end(tracer, source):
    rank, view = tracer(source, env=RECENT), Cat(source)
    rank.events(1_000_000)
    (slot,) = slots(source)
    before = slot.read()
    wait_for(lambda: slot.read() != before)  # the thread that would write them has run
    assert view.events(0) == [] and len(slot.contents("log").rstrip(b"\0")) < 1000
    assert "record=recent" in view.ranks()[0]["note"]

    assert rank.close() == 0
    (status,), numbers = view.ranks(), account(view)[0]
    assert ends_with_the_newest(numbers, 1_000_000)
    assert (status["state"], status["dropped"]) == ("complete", 0)
    assert status["expired"] == 1_000_000 - len(numbers)


@pytest.mark.parametrize("cause", ["dump", "stall", "sync"])
def test_trouble_commits_the_newest_events_and_the_file_only_grows(tracer, source, mount, cause):
    timeout = {"RANKFS_PROGRESS_TIMEOUT": "0.2" if cause == "stall" else "0"}
    rank, view, before = tracer(source, env=RECENT | timeout), mount(source), b""
    for total in 100_000, 200_000:
        rank.events(100_000)
        if cause == "dump":
            view.write("control/dump", "all")
        elif cause == "stall":
            rank.wait_begin("a message")
        else:
            assert rank.sync() == 0
        wait_for(lambda: b'"n":%d}' % (total - 1) in view.bytes("rank0.jsonl"))
        rank.wait_end()
        assert ends_with_the_newest(account(view)[0], total)
        assert view.bytes("rank0.jsonl").startswith(before)
        before = view.bytes("rank0.jsonl")


def test_it_can_be_switched_on_a_running_job(tracer, source, mount):
    rank, view = tracer(source), mount(source)
    for record in "all", "recent", "all":
        view.write("control/record", record)
        wait_for(lambda: view.text("control/applied") == "1/1\n")
        rank.events(50_000)
    rank.close()
    numbers = account(view)[0]
    assert numbers[:50_000] == list(range(50_000)) and len(numbers) < 150_000
    assert numbers[-60_000:] == list(range(90_000, 150_000))


@pytest.mark.parametrize("kills", [4, pytest.param(60, marks=pytest.mark.slow)])
def test_a_kill_at_any_moment_keeps_each_threads_newest_events(tracer, source, kills):
    chance, view = random.Random(kills), Cat(source)
    for number in range(kills):
        threads = chance.randint(1, 3)
        rank = tracer(source, number, kills, env=RECENT)
        rank.flood(threads, pause=chance.choice([0, 0, 1e-5]))
        time.sleep(chance.uniform(0, 0.03))
        rank.kill()
        shown = account(view, number)
        for thread in range(threads):
            numbers, returned = shown.get(thread, []), rank.returned(thread)
            count = numbers[-1] + 1 if numbers else 0
            assert count in (returned, returned + 1) and ends_with_the_newest(numbers, count)
        run(RANKFS, "--seal", source)
        assert account(view, number) == shown
        rank.destroy()


@pytest.mark.parametrize("loss", ["gone", "torn"])
def test_a_lost_host_keeps_what_was_committed_and_says_so(tracer, source, loss):
    """A host that loses power comes back with no spool, or with part of one if that is on a disk."""
    rank, view = tracer(source, env=RECENT), Cat(source)
    rank.events(50_000)
    assert rank.sync() == 0
    committed = view.bytes("rank0.jsonl")
    rank.events(50_000)
    rank.kill()
    everything = view.bytes("rank0.jsonl")

    (spool,) = Path(os.environ["RANKFS_SPOOL_DIR"]).glob("*.spool")
    whole, chance = spool.read_bytes(), random.Random(1)
    for _ in range(1 if loss == "gone" else 20):
        spool.unlink()
        if loss == "torn":
            page = chance.randrange(len(whole) // 4096) * 4096
            spool.write_bytes(whole[:page] + bytes(4096) + whole[page + 4096 :])
        left, (status,) = view.bytes("rank0.jsonl"), view.ranks()
        assert left.startswith(committed) and everything.startswith(left)
        assert status["state"] == "dead" and (left == everything or status["note"])
    if loss == "gone":
        run(RANKFS, "--seal", source)
        assert view.bytes("rank0.jsonl") == committed and "lost" in view.ranks()[0]["note"]


@each_mpi
def test_the_diagnosis_and_the_stacks_are_as_with_all(mpi, source):
    view, options = Cat(source), [*TIMEOUT_OPTION, "--record", "recent"]
    expected = "deadlock", "tag-mismatch", [0, 1]
    with mpi.start(source, 2, "corners", "many_tags", options=options):
        await_verdict(view, expected)
        wait_for(lambda: len(view.json("stacks.json")["groups"]) == 2)
        assert view.events(1)[-1]["name"] == "MPI_Recv"
    await_verdict(view, expected, busy=[0, 1])


def test_the_timeline_draws_no_span_across_a_gap(tracer, source):
    rank = tracer(source, env=RECENT)
    step = rank.define("step")
    rank.begin(step)
    rank.sync()
    rank.end(step)
    rank.begin(step)
    rank.events(100_000)
    rank.end(step)
    rank.close()
    events = Cat(source).json("export/timeline.json")["traceEvents"]
    first, second = (event for event in events if event["name"] == "step")
    assert (first["args"], second["args"]) == ({"end_expired": True}, {"start_expired": True})
    assert first["ts"] + first["dur"] <= second["ts"]
