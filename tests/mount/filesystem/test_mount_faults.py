"""Faults of the mount and of SOURCE under it: nothing wrong is shown, and the job is untouched."""

import os
import shutil
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import RANKFS, TIMEOUT, Cat, run, wait_for
from mounts import finished_run, is_mounted, needs_root, server, ticks  # noqa: F401


def test_a_killed_mount_mounts_again_with_the_same_bytes(tracer, source, server):
    view, rank = server(source), tracer(source)
    rank.flood(pause=0.0002)
    before = wait_for(lambda: view.bytes("rank0.jsonl"))
    view.process.kill()
    view.process.wait(TIMEOUT)
    assert "not connected" in run("cat", view.path / "status", check=False).stderr

    run(RANKFS, source, f"{view.path}/", "-o", "nolocks")
    rank.stop()
    assert rank.close() == 0 and rank.warnings() == []
    after = view.bytes("rank0.jsonl")
    assert after.startswith(before) and ticks(after) == list(range(rank.returned()))
    run("fusermount3", "-u", view.path)
    assert not is_mounted(view.path)


def test_a_stopped_mount_does_not_hold_up_the_job(tracer, source, server):
    view, rank = server(source), tracer(source)
    with open(view.path / "rank0.jsonl", "rb") as reader:
        reader.read()
        view.process.send_signal(signal.SIGSTOP)
        try:
            rank.events(1_000_000)
            assert rank.close() == 0
        finally:
            view.process.send_signal(signal.SIGCONT)
    assert [(row["events"], row["dropped"]) for row in view.ranks()] == [(1_000_000, 0)]


def read_on(reader):
    """What an open file still gives, up to its end or an error."""
    data = b""
    try:
        while chunk := reader.read(1 << 16):
            data += chunk
    except OSError:
        pass
    return data


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("removal", [shutil.rmtree, lambda path: path.rename(f"{path}.old")])
def test_a_source_replaced_under_a_reader_gives_no_mix(tracer, source, server, removal, live):
    view, rank = server(source), tracer(source, env={"RANKFS_RUN": "job"})
    rank.events(50_000)
    assert (rank.sync() if live else rank.close()) == 0
    old = Cat(source).bytes("rank0.jsonl")
    with open(view.path / "rank0.jsonl", "rb", buffering=0) as reader:
        start, inode = reader.read(1000), os.fstat(reader.fileno()).st_ino
        removal(source)
        if removal is shutil.rmtree:
            wait_for(lambda: "rank0.jsonl" not in view.list())
            assert view.ranks() == [] and view.text("log")

        source.mkdir()
        finished_run(tracer, source, [60_000], "job")
        wait_for(lambda: "rank0.jsonl" in view.list())
        assert view.bytes("rank0.jsonl") == Cat(source).bytes("rank0.jsonl")
        assert os.stat(view.path / "rank0.jsonl").st_ino != inode
        assert old.startswith(start + read_on(reader))


@pytest.mark.parametrize("native, ranks", [(True, 1), (True, 50_000), (False, 1)])
@pytest.mark.parametrize("look", [["ls"], ["ls", "-l"]], ids=" ".join)
def test_a_file_opened_just_after_a_swap_is_the_new_one(
    tracer, source, server, tmp_path, native, ranks, look
):
    """The mount has just looked at the old file, and would take it to be unchanged."""
    other, aside = tmp_path / "other", tmp_path / "aside"
    other.mkdir()
    for folder, count in (source, 100), (other, 200):
        if native:
            rank = tracer(folder, 0, ranks, env={"RANKFS_RUN": "job"})
            rank.events(count)
            assert rank.close() == 0
        else:
            (folder / "rank0.jsonl").write_text(f'{{"name":"one of {count}"}}\n' * count)
    texts = [Cat(folder).bytes("rank0.jsonl") for folder in (source, other)]
    view = server(source)

    for turn in range(1, 7):
        time.sleep(0.03)  # the mount reuses no look at a file that has only just been written
        run(*look, view.path)
        for old, new in (source, aside), (other, source), (aside, other):
            old.rename(new)
        assert view.bytes("rank0.jsonl") == texts[turn % 2]


@needs_root
def test_an_unreadable_source_gives_errors_and_then_recovers(tracer, source, server):
    # Without these capabilities, root is bound by file modes like any user.
    view = server(source, prefix=["setpriv", "--bounding-set=-dac_override,-dac_read_search"])
    rank = tracer(source)
    rank.events(1000)
    rank.sync()
    with open(view.path / "rank0.jsonl", "rb", buffering=0) as reader:
        seen = reader.read(1000)
        run("chmod", "-R", "0", source)
        rank.events(1000)
        rank.sync()
        seen += read_on(reader)
        status = run("cat", view.path / "status", check=False)
        assert "Permission denied" in status.stdout + status.stderr
        view.write("control/log_level", "debug")

        run("chmod", "-R", "u+rwX", source)
        wait_for(lambda: view.states() == ["running"])
        whole = view.bytes("rank0.jsonl")
        assert ticks(whole) == list(range(2000)) and whole.startswith(seen + read_on(reader))


def test_unmounting_while_busy(tracer, source, server):
    finished_run(tracer, source, [20_000])
    view = server(source)
    with open(view.path / "rank0.jsonl", "rb") as reader:
        assert "busy" in run("fusermount3", "-u", view.path, check=False).stderr
        run("fusermount3", "-uz", view.path)
        assert ticks(reader.read()) == list(range(20_000))
    assert view.process.wait(TIMEOUT) == 0


def test_a_signal_ends_a_busy_mount_cleanly(tracer, source, server, spawn):
    view, rank = server(source), tracer(source)
    rank.flood(pause=0.0002)
    readers = [
        spawn(
            "sh", "-c", 'while cat "$0"/rank0.jsonl "$0"/status; do :; done >/dev/null', view.path
        )
        for _ in range(4)
    ]
    with open(view.path / "rank0.jsonl", "rb", buffering=0) as reader:
        wait_for(lambda: reader.read(1 << 20) and reader.tell() > 100_000)
        view.process.terminate()
        assert view.process.wait(TIMEOUT) == 0 and not is_mounted(view.path)
        with pytest.raises(OSError):
            reader.read(1)
    assert all(each.wait(TIMEOUT) == 0 for each in readers)


def test_two_mounts_write_control_at_once(tracer, source, mount):
    views, rank = [mount(source), mount(source)], tracer(source)

    def write_many(view, name, values):
        for value in values:
            (view.path / "control" / name).write_text(f"{value}\n")

    names, values = ["trace_level", "progress_timeout"], [[0, 1] * 50 + [2], range(1, 102)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write_many, views, names, values))
    for view in views:
        assert [view.text(f"control/{name}") for name in names] == ["2\n", "101\n"]
        wait_for(lambda: view.text("control/applied") == "1/1\n")
    assert rank.level() == 2


def test_two_jobs_share_a_source(tracer, source, mount):
    jobs = {name: tracer(source, env={"RANKFS_RUN": name}) for name in "ab"}
    views = {name: mount(source, "nolocks", f"run={name}") for name in "ab"}
    for job in jobs.values():
        job.flood(pause=0.0002)
    views["a"].write("control/trace_level", 2)
    wait_for(lambda: jobs["a"].level() == 2)
    assert jobs["b"].level() == 1
    for name, job in jobs.items():
        job.stop()
        job.close()
        assert ticks(views[name].bytes("rank0.jsonl")) == list(range(job.returned()))
        assert views[name].ranks()[0]["pid"] == job.pid


def test_a_mount_that_nobody_reads_never_wakes(tracer, source, server):
    view, rank = server(source), tracer(source)
    rank.flood(pause=0.001)
    run("grep", "-rc", "", view.path)

    def sleeps_through_new_events():
        before, goal = view.wakeups(), rank.returned() + 1000
        wait_for(lambda: rank.returned() > goal)
        return view.wakeups() == before

    wait_for(sleeps_through_new_events)


# Opens its rank's file again and again, and checks that the end of it counts up with no gap.
READER = """
import json, os, sys, time
top, rank = sys.argv[1:]
while True:
    with open(f"{top}/rank{rank}.jsonl", "rb") as file:
        size = os.fstat(file.fileno()).st_size
        file.seek(max(0, size - 50_000))
        try:
            data = file.read()
        except OSError:  # rotated twice since it was opened
            continue
    assert len(data) >= min(size, 50_000) and data[-1:] in (b"", b"\\n")
    numbers = [json.loads(line)["args"]["n"] for line in data.splitlines()[1:]]
    assert all(one + 1 == other for one, other in zip(numbers, numbers[1:]))
    assert len(json.load(open(f"{top}/status.json"))["ranks"]) == 4
    json.load(open(f"{top}/diagnosis.json"))
    os.listdir(top)
    time.sleep(0.02)
"""


@pytest.mark.slow
def test_32_readers_leave_memory_and_descriptors_flat(tracer, source, server, spawn):
    """It lasts SOAK_SECONDS, ten minutes by default."""
    seconds = float(os.environ.get("SOAK_SECONDS", 600))
    env = {"RANKFS_RUN": "soak", "RANKFS_MAX_SIZE": "256K"}
    view, ranks = server(source), [tracer(source, rank, 4, env=env) for rank in range(4)]
    for rank in ranks:
        rank.flood(pause=0.0002)
    view.bytes("status")
    idle = view.descriptors()
    readers = [spawn(sys.executable, "-c", READER, view.path, n % 4) for n in range(32)]
    memory = []
    for _ in range(20):
        time.sleep(seconds / 20)
        memory.append(view.measure("RssAnon"))
        assert all(reader.poll() is None for reader in readers)
    for reader in readers:
        reader.kill()
    rows = view.ranks()
    print(f"KiB in use: {memory}; descriptors: {idle} before, {view.descriptors()} after; {rows}")
    assert max(memory[10:]) < 1.25 * max(memory[:10]) + 2048
    wait_for(lambda: view.descriptors() <= idle + len(ranks))
    assert [(row["state"], row["dropped"]) for row in rows] == [("running", 0)] * 4
