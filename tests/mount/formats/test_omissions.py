"""Nothing is left out in silence: what is cut, missing or ignored is named, with its cause."""

import bz2
import gzip
import io
import json
import lzma
import os
import pickle
import subprocess
import sys
import tarfile
import zipfile

import pytest
from foreign import ignored, kineto, names, span, write
from harness import FIXTURES, RANKFS_CAT, TIMEOUT, Cat, run, wait_for
from mounts import finished_run, server  # noqa: F401 (a fixture)

EVENT_FILES = ["rank0.jsonl", "export/timeline.json", "export/kineto/rank-0.json"]


@pytest.mark.parametrize("path", EVENT_FILES)
def test_cat_says_that_a_log_is_cut(tracer, source, path):
    rank = tracer(source, env={"RANKFS_RUN": "job"})
    rank.events(100)
    rank.sync()
    log = source / "job/rank0.0.log"
    first_part = log.stat().st_size
    rank.events(50)
    assert rank.close() == 0
    assert run(RANKFS_CAT, source, path).stderr == ""

    os.truncate(log, first_part + 5)
    result = run(RANKFS_CAT, source, path, check=False)
    assert result.returncode == 1 and result.stderr.endswith(
        f"{path}: rank 0 is incomplete, with 100 events: "
        f"rank0.0.log is damaged or cut short at byte {first_part}\n"
    )


@pytest.mark.parametrize(
    "text, words",
    [
        (kineto()[:-10], "is incomplete, with 2 events: rank0.json: no end yet"),
        (kineto().replace('"op1"', "@@ @"), "lacks 1 event that could not be read: rank0.json"),
    ],
    ids=["cut", "damaged"],
)
def test_cat_says_what_another_tools_file_lacks(source, text, words):
    result = run(RANKFS_CAT, write(source, {"rank0.json": text}), "rank0.jsonl")
    assert len(result.stdout.splitlines()) == 2 and words in result.stderr


def test_cat_says_that_a_timeline_lacks_ranks(source):
    write(source, {"rank0.json": kineto(rank=0, size=4)})
    assert "no trace of 3 of the job's 4 ranks" in run(RANKFS_CAT, source, EVENT_FILES[1]).stderr


def rotating_ranks(tracer, source):
    env = {"RANKFS_RUN": "job", "RANKFS_MAX_SIZE": "256K"}
    ranks = [tracer(source, number, 2, env=env) for number in range(2)]
    for rank in ranks:
        while not (source / f"job/rank{ranks.index(rank)}.1.log").exists():
            rank.events(5000)
            rank.sync()
    return ranks


def delete_logs_by_rotation(ranks, source):
    logs = list(source.glob("job/*.log"))
    while any(log.exists() for log in logs):
        for rank in ranks:
            rank.events(5000)
            rank.sync()


def ticks_by_rank(text):
    events = [event for event in json.loads(text)["traceEvents"] if event["name"] == "tick"]
    return [[event["args"]["n"] for event in events if event["pid"] == rank] for rank in (0, 1)]


def test_an_open_export_outlasts_the_rotation_of_its_logs(tracer, source, server):
    ranks, view = rotating_ranks(tracer, source), server(source, "nolocks,exports")
    expected = [list(range(rank.returned())) for rank in ranks]
    idle = view.descriptors()
    with open(view.path / "export/timeline.json", "rb") as export:
        delete_logs_by_rotation(ranks, source)
        view.bytes("status")
        assert ticks_by_rank(export.read()) == expected
    wait_for(lambda: view.descriptors() == idle)


def test_cat_prints_a_whole_export_to_a_slow_pipe_while_logs_rotate(tracer, source, spawn):
    ranks = rotating_ranks(tracer, source)
    expected = [list(range(rank.returned())) for rank in ranks]
    cat = spawn(RANKFS_CAT, source, "export/timeline.json", stdout=subprocess.PIPE, bufsize=0)
    start = cat.stdout.read(1)
    delete_logs_by_rotation(ranks, source)
    assert ticks_by_rank(start + cat.communicate(timeout=TIMEOUT)[0]) == expected
    assert cat.returncode == 0


TRACE = kineto(rank=1).encode()


def zipped(data):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("rank1.json", data)
    return packed.getvalue()


def tarred(data):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        entry = tarfile.TarInfo("rank1.json")
        entry.size = len(data)
        archive.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


UNREADABLE = [
    *((TRACE.decode().encode(code), "UTF-16") for code in ["utf-16", "utf-16-be", "utf-32-le"]),
    (bz2.compress(TRACE), "bzip2"),
    (lzma.compress(TRACE), "xz"),
    (gzip.compress(gzip.compress(TRACE)), "gzip twice"),
    (zipped(TRACE), "zip archive"),
    (tarred(TRACE), "tar archive"),
    (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    (b"```json\n" + TRACE + b"\n```\n", "Markdown"),
    (b"// from the cluster\n" + TRACE, "comes before its JSON"),
    (b"<!DOCTYPE html><title>Sign in</title>", "HTML"),
    (str(json.loads(TRACE)).encode(), "single quotes"),
    (b'{\n"events": []\n}', "no array of events"),
    (b'[{"name": "a"}]', "one object a line"),
    (pickle.dumps({"segments": []}), "not of a Flight Recorder dump"),
    (b"\x89PNG\0\0", "binary data"),
    (b"Traceback (most recent call last):\n", "text that is not JSON"),
]


@pytest.mark.parametrize("content, words", UNREADABLE, ids=[words for _, words in UNREADABLE])
def test_a_file_that_is_not_recognised_gets_its_cause(source, content, words):
    view = Cat(write(source, {"rank0.json": kineto(rank=0), "rank1.json": content}))
    why = ignored(view)["rank1.json"]
    assert words in why
    assert view.text("status").splitlines()[-1] == f"# ignored rank1.json: {why}"
    assert why in run(RANKFS_CAT, source, "rank1.jsonl", check=False).stderr


def test_a_line_that_is_held_back_gets_its_cause(source):
    (row,) = Cat(write(source, {"rank0.jsonl": '{"a":1}\n{"a":2'})).ranks()
    assert row["state"] == "partial" and "not a whole JSON object" in row["note"]


def test_what_options_leave_out_gets_its_cause(tracer, source, tmp_path):
    finished_run(tracer, source, [1])
    (source / "outside").symlink_to(tmp_path)
    assert "a rankfs run" in ignored(Cat(source, "format=kineto"))["job"]
    assert "out of SOURCE" in ignored(Cat(source, "pattern=*/rank{rank}.json"))["outside"]


def test_torchtitans_folders_are_cycles(source, mount):
    def cycle(step):
        return {
            f"iteration_{step}/rank{rank}_trace.json": kineto(1, rank, 2, start=step, pid=70 + rank)
            for rank in range(2)
        }

    view = mount(write(source, {**cycle(10), **cycle(5), "checkpoint_3/rank0.json": kineto()}))
    assert view.states() == ["complete"] * 2 and list(ignored(view)) == ["checkpoint_3"]
    assert names(view, 0) == names(view, 1) == ["op5", "op10"]
    write(source, cycle(100))
    wait_for(lambda: names(view, 1) == ["op5", "op10", "op100"])


def test_ranks_that_wrote_to_one_path_are_missing_with_the_likely_cause(source):
    real = (FIXTURES / "gloo/slow/rank-2.json.gz").read_bytes()
    rows = Cat(write(source, {"trace.json.gz": real})).ranks()
    assert [row["state"] for row in rows] == ["missing", "missing", "complete", "missing"]
    assert ["wrote to one path" in row["note"] for row in rows] == [True, True, False, True]
    (source / "trace.json.gz").rename(source / "trace_2.json.gz")
    assert [row["note"] for row in Cat(source).ranks()] == [""] * 4


@pytest.mark.parametrize(
    "name, size, warns", [("gloo:all_reduce", 0, True), ("nccl:send", 1, False), ("add", 0, False)]
)
def test_a_lone_trace_with_collectives_and_no_rank_may_lack_others(source, name, size, warns):
    text = kineto([span(0, name=name)], 0 if size else None, size)
    (row,) = Cat(write(source, {"trace.json": text})).ranks()
    assert ("other ranks may be missing" in row["note"]) == warns


# Prints the most KiB that a command used. A child of pytest's would count pytest's own as well.
PEAK = """
import os, sys
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], {}, file_actions=quiet), 0)
print(usage.ru_maxrss)
sys.exit(status != 0)
"""


def claim_16_million(kind, source, tracer):
    if kind == "rankfs":
        rank = tracer(source, 15_000_000, 16_000_000)
        rank.events(1)
        assert rank.close() == 0
    elif kind == "kineto":
        write(source, {"t.json": kineto([span(0, name="gloo:barrier")], 15_000_000, 16_000_000)})
    else:
        dump = json.loads((FIXTURES / "gloo/skip-json/comm_lib_trace_rank_0").read_text())
        dump["pg_config"][""]["ranks"] = "[0, 15000000, 15999999]"
        write(source, {"trace_rank_15000000": json.dumps(dump)})


@pytest.mark.parametrize("kind", ["kineto", "flight-recorder", "rankfs"])
def test_memory_follows_the_ranks_that_are_there(source, tracer, kind):
    claim_16_million(kind, source, tracer)
    view = Cat(source)
    paths = [name for name in view.text(".").split() if not name.startswith("rank")]
    paths += [f"export/{name}" for name in view.text("export").split()]
    for path in paths:
        assert int(run(sys.executable, "-Sc", PEAK, RANKFS_CAT, source, path).stdout) < 60_000, path
    status = view.json("status.json")
    assert status["size"] == 16_000_000
    assert [row["rank"] for row in status["ranks"]] == [*range(10_000), 15_000_000]
    assert "# the job has 16000000 ranks; those with no row here are missing" in view.text("status")
