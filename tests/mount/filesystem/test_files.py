"""Standard tools give right results on the mount's files, finished or growing."""

import errno
import json
import mmap
import os
import random
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import RANKFS_CAT, Cat, run, wait_for
from mounts import finished_run, server, ticks  # noqa: F401

PYTHON = shlex.quote(sys.executable) + " -Sc"
COPYFILE = "import shutil, sys; shutil.copyfile(*sys.argv[1:])"
SENDFILE = "import os\nwhile os.sendfile(1, 0, None, 1 << 16): pass"

# Each copies $1/rank0.jsonl to the file "copy" in the working folder.
COPIERS = {
    "cat": 'cat "$1/rank0.jsonl" > copy',
    "head": 'head -n 99999999 "$1/rank0.jsonl" > copy',
    "tail": 'tail -n +1 "$1/rank0.jsonl" > copy',
    "less": 'less "$1/rank0.jsonl" > copy',
    "grep -r": """grep -rh '"name":"tick"' "$1" > copy""",
    "cp -r": 'cp -r "$1" all && mv all/rank0.jsonl copy',
    "rsync": 'rsync -a "$1/" all && mv all/rank0.jsonl copy',
    # tar's status is 1 for any file that grows while it is read.
    "tar": 'tar -cf all.tar -C "$1" .; [ $? -le 1 ] && tar -xOf all.tar ./rank0.jsonl > copy',
    "shutil": f'{PYTHON} "{COPYFILE}" "$1/rank0.jsonl" copy',
    "sendfile": f'{PYTHON} "{SENDFILE}" < "$1/rank0.jsonl" > copy',
}


def copy_with(tool, view, folder):
    folder.mkdir()
    run("sh", "-c", COPIERS[tool], "sh", view.path, cwd=folder)
    return (folder / "copy").read_bytes()


def test_every_tool_copies_a_finished_rank(tracer, source, mount, tmp_path):
    finished_run(tracer, source, [20_000])
    whole = Cat(source).bytes("rank0.jsonl")
    assert ticks(whole) == list(range(20_000))
    for tool in COPIERS:
        view = mount(source)
        assert copy_with(tool, view, tmp_path / f"{tool} cold") == whole, tool
        assert copy_with(tool, view, tmp_path / f"{tool} cached") == whole, tool


def test_all_tools_at_once_copy_whole_lines_of_a_growing_rank(tracer, source, mount, tmp_path):
    view, rank = mount(source), tracer(source)
    rank.events(3000)
    rank.sync()
    rank.flood(pause=0.0002)
    jobs = [(tool, view, tmp_path / f"{tool} {turn}") for turn in range(4) for tool in COPIERS]
    with ThreadPoolExecutor(len(COPIERS)) as pool:
        copies = list(pool.map(lambda job: copy_with(*job), jobs))
    rank.stop()
    rank.close()

    whole = view.bytes("rank0.jsonl")
    assert ticks(whole) == list(range(rank.returned()))
    assert len(set(copies)) > 1, "the file did not grow"
    for job, copy in zip(jobs, copies):
        assert whole.startswith(copy) and copy.count(b"\n") >= 3000, job
        # On any filesystem, less stops at the end of the block in which the file ended at first.
        assert copy.endswith(b"\n") or (job[0] == "less" and len(copy) % 8192 == 0), job


def test_racing_copies_through_the_page_cache_hold_no_zeros(tracer, source, mount, tmp_path):
    view, rank = mount(source), tracer(source)
    rank.flood(pause=0.0002)
    script = """
import shutil, sys, time
end = time.monotonic() + 1.5
while time.monotonic() < end:
    shutil.copyfile(*sys.argv[1:])
    copy = open(sys.argv[2], "rb").read()
    assert b"\\0" not in copy and copy[-1:] in (b"", b"\\n")
"""
    path = view.path / "rank0.jsonl"
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: run(sys.executable, "-c", script, path, tmp_path / n), "abcd"))


def test_wc_jq_and_stat_agree_with_a_growing_rank(tracer, source, mount):
    view, rank = mount(source), tracer(source)
    path = view.path / "rank0.jsonl"
    for count in 700, 1400:
        rank.events(700)
        rank.sync()
        size = len(view.bytes("rank0.jsonl"))
        assert run("wc", "-lc", path).stdout.split()[:2] == [str(count), str(size)]
        assert run("jq", ".args.n", path).stdout.split() == [str(n) for n in range(count)]
        assert run("stat", "-c%s %b", path).stdout == f"{size} {-(-size // 512)}\n"
        assert ticks(run("tail", "-n1", path, text=False).stdout) == [count - 1]


def follow(spawn, path, output, flag):
    with open(output, "wb") as stdout:
        spawn("tail", flag, "-n+1", "-s0.02", "--max-unchanged-stats=1", path, stdout=stdout)


def test_followers_get_every_line_once(tracer, source, mount, spawn, tmp_path):
    view = mount(source)
    outputs = [tmp_path / f"follower{n}" for n in range(3)]
    follow(spawn, view.path / "rank0.jsonl", outputs[0], "-F")
    rank = tracer(source)
    rank.flood(pause=0.0002)
    follow(spawn, view.path / "rank0.jsonl", outputs[1], "-f")
    follow(spawn, view.path / "rank0.jsonl", outputs[2], "-f")
    wait_for(lambda: all(output.stat().st_size > 100_000 for output in outputs))
    rank.stop()
    rank.close()
    whole = view.bytes("rank0.jsonl")
    wait_for(lambda: all(output.read_bytes() == whole for output in outputs))


def test_tail_follows_rotation_with_nothing_repeated(tracer, source, mount, spawn, tmp_path):
    view, output = mount(source), tmp_path / "followed"
    rank = tracer(source, env={"RANKFS_MAX_SIZE": "64K"})
    follow(spawn, view.path / "rank0.jsonl", output, "-F")
    while not view.ranks()[0]["expired"]:
        rank.events(1000)
        rank.sync()
        wait_for(lambda: output.read_bytes().count(b"\n") >= rank.returned())
    assert ticks(output.read_bytes()) == list(range(rank.returned()))

    kept = ticks(view.bytes("rank0.jsonl.1") + view.bytes("rank0.jsonl"))
    row = view.ranks()[0]
    assert kept == list(range(row["expired"], rank.returned()))
    assert row["events"] == len(kept)
    assert "rank0.jsonl.1" in view.list()


def test_a_generated_file_is_what_it_was_when_opened(tracer, source, mount):
    view, rank = mount(source), tracer(source)
    with open(view.path / "status.json", "rb") as early:
        rank.events(12345)
        rank.sync()
        assert view.ranks()[0]["events"] == 12345
        size, text = os.fstat(early.fileno()).st_size, early.read()
        assert os.fstat(early.fileno()).st_ino == os.stat(view.path / "status.json").st_ino
    assert len(text) == size and json.loads(text)["ranks"][0]["events"] == 0


def test_a_finished_rank_is_read_from_the_page_cache(tracer, source, server):
    finished_run(tracer, source, [5000])
    view = server(source, "nolocks", "log_level=trace")
    whole = view.bytes("rank0.jsonl")
    with open(view.path / "rank0.jsonl", "rb") as file:
        with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped:
            assert mapped[:] == whole
            # Only the kernel's eviction could bring another read, and mapped pages stay.
            reads = view.stderr.read_text().count("read rank0.jsonl")
            assert view.bytes("rank0.jsonl") == whole
            assert view.stderr.read_text().count("read rank0.jsonl") == reads > 0


def test_an_empty_source_has_all_but_ranks(source, mount):
    view = mount(source)
    names = """compare control diagnosis diagnosis.json dumps hotspots hotspots.json log profile
        profile.json resources resources.json runs runs.json stacks stacks.json status status.json
        traffic.csv"""
    assert view.list() == names.split()
    assert view.list("dumps") == [] and view.ranks() == []
    assert view.json("diagnosis.json")["verdict"] == "unknown"
    assert "export" in mount(source, "nolocks", "exports").list()
    assert sorted(Cat(source).text(".").split()) == sorted([*names.split(), "export"])


def test_status_is_a_table_that_awk_can_split(tracer, source, mount):
    ranks = [tracer(source, rank, 4, env={"RANKFS_RUN": "job"}) for rank in (0, 1, 3)]
    for rank in ranks:
        rank.events(1234)
        rank.sync()
    ranks[0].close()
    ranks[1].kill()
    view, host = mount(source), os.uname().nodename
    header, *rows = view.text("status").splitlines()
    assert (
        header.split() == "rank state events dropped skipped repaired expired host pid note".split()
    )
    assert [row.split()[:9] for row in rows] == [
        f"0 complete 1234 0 0 0 0 {host} {ranks[0].pid}".split(),
        f"1 dead 1234 0 0 0 0 {host} {ranks[1].pid}".split(),
        "2 missing 0 0 0 0 0 - -".split(),
        f"3 running 1234 0 0 0 0 {host} {ranks[2].pid}".split(),
    ]
    assert {row.index(row.split()[1]) for row in rows} == {header.index("state")}
    assert view.ranks()[2]["host"] is None and view.ranks()[2]["pid"] is None
    assert [name for name in view.list() if "rank" in name] == [f"rank{n}.jsonl" for n in "013"]


@pytest.mark.parametrize(
    "name", ["rank1", "rank00", "rank+0", "rank-0", "rank 0", "rank4294967296"]
)
def test_a_rank_has_one_name(tracer, source, name):
    finished_run(tracer, source, [1])
    result = run(RANKFS_CAT, source, f"{name}.jsonl", "rank0.jsonl", check=False, text=False)
    assert result.returncode == 1 and b"No such file" in result.stderr
    assert ticks(result.stdout) == [0]


def test_all_but_control_is_read_only(tracer, source, mount):
    finished_run(tracer, source, [1])
    top = mount(source).path
    rank = top / "rank0.jsonl"
    for change in [
        lambda: open(rank, "a"),
        lambda: open(top / "status", "w"),
        lambda: open(top / "control/applied", "w"),
        lambda: open(top / "control/new", "w"),
        lambda: os.open(rank, os.O_RDONLY | os.O_TRUNC),
        lambda: os.truncate(rank, 0),
        lambda: os.chmod(rank, 0o666),
        lambda: os.unlink(rank),
        lambda: os.rename(rank, top / "other"),
        lambda: os.link(rank, top / "other"),
        lambda: os.symlink("status", top / "other"),
        lambda: os.mkdir(top / "other"),
        lambda: os.rmdir(top / "dumps"),
    ]:
        with pytest.raises(OSError) as failure:
            change()
        assert failure.value.errno in (errno.EROFS, errno.EACCES)
    assert ticks(rank.read_bytes()) == [0]


def test_a_large_run_lists_whole_and_never_opens_a_stale_name(source, mount):
    for rank in range(1200):
        event = {"ph": "i", "name": "x" * (rank % 7), "ts": 1}
        (source / f"rank{rank}.json").write_text(json.dumps({"traceEvents": [event]}))
    view = mount(source)
    first, second = (run("sh", "-c", "ls -li | grep jsonl", cwd=view.path).stdout for _ in "12")
    assert first == second and len(first.splitlines()) == 1200
    (source / "rank0.json").write_text('{"traceEvents":[{"ph":"i","name":"replaced","ts":1}]}')
    assert view.events(0)[0]["name"] == "replaced"


def test_rankfs_cat_reports_a_full_disk(tracer, source):
    finished_run(tracer, source, [1])
    with open("/dev/full", "w") as full:
        result = subprocess.run(
            [RANKFS_CAT, source, "rank0.jsonl"], stdout=full, stderr=subprocess.PIPE, timeout=60
        )
    assert result.returncode == 1 and b"No space left" in result.stderr


def test_a_large_file_reads_the_same_in_any_order_and_size(tracer, source, mount):
    finished_run(tracer, source, [400_000])
    whole, view = Cat(source).bytes("rank0.jsonl"), mount(source)
    assert len(whole) > 32 << 20 and view.bytes("rank0.jsonl") == whole

    def wander(seed):
        chance = random.Random(seed)
        for _ in range(3):
            offset, size = chance.randrange(len(whole)), chance.randrange(10_000, 3_000_000)
            for at in range(offset, offset + 10_000_000, size):
                assert os.pread(file.fileno(), size, at) == whole[at : at + size]

    with open(view.path / "rank0.jsonl", "rb") as file, ThreadPoolExecutor(2) as pool:
        wander(0)
        list(pool.map(wander, [1, 2]))
