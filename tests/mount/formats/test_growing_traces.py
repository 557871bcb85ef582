"""Another tool's files keep a rank file's promises while they grow, shrink and are replaced."""

import json
import os
import subprocess
import zlib
from pathlib import Path

import pytest
from foreign import BASE, SAMPLES, append, execution_trace, kineto, names, span, summary, write
from harness import run, wait_for
from mounts import server  # noqa: F401
from pytorch_jobs import pytorch_prefix


def inode(view, rank=0):
    return run("stat", "-c%i", view.path / f"rank{rank}.jsonl").stdout


def follow(spawn, view, output, rank=0):
    """Starts tail -f, and gives a function for the whole lines that it has printed."""
    with open(output, "wb") as file:
        spawn("tail", "-n+1", "-s0.05", "-f", view.path / f"rank{rank}.jsonl", stdout=file)
    return lambda: [json.loads(line) for line in output.read_bytes().split(b"\n")[:-1]]


@pytest.mark.parametrize("packed", [False, True], ids=["plain", "gzip"])
def test_tail_follows_a_file_from_its_first_byte(source, mount, spawn, tmp_path, packed):
    path = source / "rank-0.et.json"
    path.touch()
    view = mount(source)
    printed = follow(spawn, view, tmp_path / "tail")
    packer = zlib.compressobj(wbits=31)
    *nodes, end = execution_trace(4).encode().split(b"\n  }")
    for count, node in enumerate(nodes, 1):
        text = node + b"\n  }"
        append(path, packer.compress(text) + packer.flush(zlib.Z_SYNC_FLUSH) if packed else text)
        wait_for(lambda: len(printed()) == count)
        assert summary(view) == ("partial", count, 0, 0)
    append(path, packer.compress(end) + packer.flush() if packed else end)
    assert summary(view) == ("complete", 4, 0, 0)
    assert printed() == view.events(0)


@pytest.mark.parametrize("packed", [False, True], ids=["plain", "gzip"])
def test_a_record_with_no_newline_is_shown_and_never_taken_back(
    source, mount, spawn, tmp_path, packed
):
    path = source / "rank0.jsonl"
    path.touch()
    view = mount(source)
    printed, first = follow(spawn, view, tmp_path / "tail"), inode(view)
    packer = zlib.compressobj(wbits=31)
    pieces = ['{"n":0}', '\n{"n":1}', "\r", '\n{"n":2}', '{"n":3}', ' and\n{"n"', ":4}"]
    for piece, count in zip(map(str.encode, pieces), [1, 2, 2, 3, 4, 4, 5]):
        append(path, packer.compress(piece) + packer.flush(zlib.Z_SYNC_FLUSH) if packed else piece)
        wait_for(lambda: [event["args"]["n"] for event in printed()] == list(range(count)), 10)
        assert inode(view) == first and printed() == view.events(0)
    assert summary(view)[1:] == (5, 1, 0)


def test_a_parsec_file_fills_when_its_magic_arrives(source, mount, spawn, tmp_path):
    whole = (SAMPLES / "parsec/tiny-0.prof").read_bytes()
    write(source, {"tiny-0.prof": whole[:8] + bytes(25) + whole[33:]})
    view = mount(source)
    printed = follow(spawn, view, tmp_path / "tail")
    assert summary(view) == ("partial", 0, 0, 0) and "magic" in view.ranks()[0]["note"]
    with open(source / "tiny-0.prof", "r+b") as file:
        file.write(whole[:33])
    wait_for(lambda: [event["ts"] for event in printed()] == [100, 250, 300, 475])
    assert summary(view) == ("complete", 4, 0, 0)


def test_a_later_cycle_is_appended_and_an_earlier_one_replaces(source, mount):
    name = "vm_41.179821791964154359{}.pt.trace.json".format
    view = mount(write(source, {name(2): kineto(1, rank=0, start=20)}))
    assert names(view) == ["op20"]
    first = inode(view)
    write(source, {name(3): ""})
    wait_for(lambda: view.states() == ["partial"])
    write(source, {name(3): kineto(1, rank=0, start=30)})
    wait_for(lambda: names(view) == ["op20", "op30"])
    assert inode(view) == first
    write(source, {name(1): kineto(1, rank=0, start=10)})
    wait_for(lambda: names(view) == ["op10", "op20", "op30"])
    assert inode(view) != first


def rename_over(path, text):
    write(path.parent, {"new.tmp": text})
    os.rename(path.parent / "new.tmp", path)


def overwrite(path, text):
    with open(path, "r+") as file:
        file.write(text)


@pytest.mark.parametrize(
    "change, count",
    [(rename_over, 3), (Path.write_text, 1), (overwrite, 3), (overwrite, 5000)],
    ids=["renamed", "shrunk", "same size", "larger"],
)
@pytest.mark.parametrize("cut", [None, -30], ids=["complete", "partial"])
def test_a_replaced_file_gets_a_new_inode(source, mount, change, count, cut):
    path = write(source, {"rank0.json": execution_trace(3, "old")[:cut]}) / "rank0.json"
    view = mount(source)
    before, first = view.bytes("rank0.jsonl"), inode(view)
    with open(view.path / "rank0.jsonl", "rb", buffering=0) as old:
        change(path, execution_trace(count, "new"))
        wait_for(lambda: names(view) == [f"new{index}" for index in range(count)])
        assert inode(view) != first
        assert old.read() == before


@pytest.mark.parametrize(
    "count, more",
    [(1000, 1), (1000, 0), (50_000, 0), pytest.param(50_000, 1, marks=pytest.mark.slow)],
)
def test_a_file_that_is_rewritten_only_in_its_middle_is_another(source, mount, count, more):
    text = '{"name":"same"}\n' * count + '{"name":"old"}\n' + '{"name":"same"}\n' * count
    path = write(source, {"rank0.jsonl": text}) / "rank0.jsonl"
    view = mount(source)
    assert names(view)[count] == "old"
    first, times = inode(view), path.stat()
    with open(path, "r+") as file:
        file.write('{"name":"same"}\n' * count + '{"name":"new"}\n')
    append(path, "{}\n" * more)
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))  # as cp -p and rsync do
    wait_for(lambda: names(view)[count] == "new")
    assert inode(view) != first


def test_touching_a_file_or_ending_its_last_line_changes_nothing(source, mount):
    view = mount(write(source, {"rank0.json": kineto()}))
    before, first = view.bytes("rank0.jsonl"), inode(view)
    os.utime(source / "rank0.json", (1, 1))
    assert (view.bytes("rank0.jsonl"), inode(view)) == (before, first)
    append(source / "rank0.json", "\n")
    assert (view.bytes("rank0.jsonl"), inode(view)) == (before, first)


def test_a_time_base_or_rank_that_comes_late_is_a_replacement(source, mount):
    view = mount(write(source, {"trace.json": json.dumps({"traceEvents": [span(0)]})[:-1]}))
    assert view.events(0)[0]["ts"] == 1000
    first = inode(view)
    append(source / "trace.json", f', "baseTimeNanoseconds": {BASE},')
    wait_for(lambda: view.events(0)[0]["ts"] == BASE + 1000)
    assert inode(view) != first
    append(source / "trace.json", '"distributedInfo": {"rank": 1, "world_size": 2}}')
    wait_for(lambda: view.states() == ["missing", "complete"])
    assert [(event["rank"], event["ts"]) for event in view.events(1)] == [(1, BASE + 1000)]


def test_ranks_come_and_go_with_their_files(source, mount):
    view = mount(source)
    write(source, {"rank-0.json.tmp": kineto(rank=0, size=2)})
    assert view.ranks() == []
    os.rename(source / "rank-0.json.tmp", source / "rank-0.json")
    write(source, {"rank-1.json": kineto(rank=1, size=2)})
    wait_for(lambda: view.states() == ["complete", "complete"])
    os.unlink(source / "rank-0.json")
    wait_for(lambda: view.states() == ["missing", "complete"])
    assert "rank0.jsonl" not in view.list()


@pytest.mark.parametrize("packed", [False, True], ids=["plain", "gzip"])
def test_growth_and_tail_read_only_what_is_new(source, server, packed):
    events = [span(index, args={"noise": os.urandom(400).hex()}) for index in range(10_000)]
    text = kineto(events, rank=0, indent=None).encode()
    packer = zlib.compressobj(1, wbits=31)
    start, end = text[:-2000], text[-2000:]
    if packed:
        start = packer.compress(start) + packer.flush(zlib.Z_SYNC_FLUSH)
        end = packer.compress(end) + packer.flush()
    view = server(write(source, {"trace": start}))
    assert summary(view)[0] == "partial"
    before = view.bytes_read()
    append(source / "trace", end)
    assert json.loads(run("tail", "-n1", view.path / "rank0.jsonl").stdout)["name"] == "op9999"
    run("dd", f"if={view.path}/rank0.jsonl", "skip=9000", "count=1")
    assert view.bytes_read() - before < len(start) / 3


def test_the_cache_is_private_and_outside_the_source(source, server, tmp_path, monkeypatch):
    (tmp_path / "cache").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "cache"))
    view = server(write(source, {"rank0.json.gz": kineto()}))
    assert len(names(view)) == 3
    links = Path(f"/proc/{view.process.pid}/fd").iterdir()
    (cache,) = [link for link in links if str(tmp_path / "cache") in os.readlink(link)]
    assert (cache.stat().st_nlink, cache.stat().st_mode & 0o777) == (0, 0o600)
    assert os.listdir(source) == ["rank0.json.gz"]


JOB = """
import sys, torch, torch.distributed as dist
folder, store, rank = sys.argv[1], sys.argv[2], int(sys.argv[3])
dist.init_process_group("gloo", init_method="file://" + store, rank=rank, world_size=2)
observer = torch.profiler.ExecutionTraceObserver()
observer.register_callback(f"{folder}/rank-{rank}.et.json")
observer.start()
for step, _ in enumerate(sys.stdin):
    for _ in range(20):
        with torch.profiler.record_function(f'step "{step}"'):
            dist.all_reduce(torch.ones(8) * rank)
observer.stop()
observer.unregister_callback()
dist.destroy_process_group()
"""


@pytest.mark.slow
def test_tail_follows_a_real_pytorch_job(source, mount, spawn, tmp_path):
    python = pytorch_prefix() / "bin/python"
    view = mount(source)
    command = [python, "-c", JOB, source, tmp_path / "store"]
    options = {"stdin": subprocess.PIPE, "bufsize": 0, "env": {"GLOO_SOCKET_IFNAME": "lo"}}
    job = [spawn(*command, rank, **options) for rank in range(2)]
    wait_for(lambda: "rank1.jsonl" in view.list(), timeout=120)
    printed = follow(spawn, view, tmp_path / "tail", rank=1)
    for step in range(3):
        for rank in job:
            rank.stdin.write(b"\n")
        wait_for(lambda: any(event["name"] == f'step "{step}"' for event in printed()))
        assert view.states() == ["partial", "partial"]
    for rank in job:
        rank.stdin.close()
    assert [rank.wait(timeout=60) for rank in job] == [0, 0]

    text = (source / "rank-1.et.json").read_text()
    for step in range(3):
        text = text.replace(f'step "{step}"', f'step \\"{step}\\"')
    nodes = json.loads(text)["nodes"]
    wait_for(lambda: [event["args"] for event in printed()] == nodes)
    assert summary(view, 1) == ("complete", len(nodes), 0, 60)
