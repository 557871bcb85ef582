"""Which of another tool's files is which rank, and what is said of the rest."""

import json
import os
import shutil

import pytest
from foreign import SAMPLES, execution_trace, ignored, kineto, names, span, summary, write
from harness import RANKFS_CAT, Cat, run


def ranks_by_file(view):
    """Each file's nodes are named after it."""
    ranks = [row["rank"] for row in view.ranks() if row["state"] != "missing"]
    return {names(view, rank)[0][:-1]: rank for rank in ranks}


def traces(folder, paths):
    return write(folder, {path: execution_trace(name=path) for path in paths})


@pytest.mark.parametrize(
    "expected",
    [
        {"rank0.json": 0, "rank1.json": 1, "rank10.json": 10},
        {"0.json": 0, "1.json.gz": 1},
        {"rank-2.et.json.gz": 2, "RANK-3.ET.JSON": 3},
        {"dlrm_eg_0.json": 0, "dlrm_eg_7.json": 7},
        {"resnet50_2gpu_04.json": 4, "resnet50_2gpu_5.json.gz": 5},
        {"node07_pid991_rank_12.json": 12, "node08_pid17_rank_13.json": 13},
        {"rank5_local_rank1.json": 5},
        {"worker0_step_12.json": 0, "worker1_step_13.json": 1},
        {"resnet_2gpu_et.json.gz": 0},
        {"3.json": 3},
        {"20260101.json": 0},
    ],
    ids=" ".join,
)
def test_names_tell_the_rank(source, expected):
    assert ranks_by_file(Cat(traces(source, expected))) == expected


@pytest.mark.parametrize("paths", [["a_1_5.json", "a_2_6.json"], ["first.json", "second.json"]])
def test_ambiguous_names_ask_for_a_pattern(source, paths):
    view = Cat(traces(source, paths))
    assert view.ranks() == []
    assert all("-o pattern=" in ignored(view)[path] for path in paths)


def test_a_process_id_is_not_taken_for_a_rank(source):
    files = {f"vm_{pid}.1798217919641543590.pt.trace.json": kineto(pid=pid) for pid in (900, 901)}
    assert Cat(write(source, files)).ranks() == []


@pytest.mark.parametrize(
    "pattern, expected",
    [
        ("a_*_{rank}.json", {"a_1_15.json": 15, "a_2_6.json": 6}),
        ("*{rank}.json", {"a_1_15.json": 15, "a_2_6.json": 6}),
        ("node*/trace_{rank}.json", {"node1/trace_3.json": 3, "node2/trace_4.json": 4}),
        ("./node{rank}/*.json", {"node1/trace_3.json": 1, "node2/trace_4.json": 2}),
        ("node[2]/*", {"node2/trace_4.json": 0}),
    ],
)
def test_a_pattern_chooses_files_and_ranks(source, pattern, expected):
    traces(source, ["a_1_15.json", "a_2_6.json", "node1/trace_3.json", "node2/trace_4.json"])
    view = Cat(source, f"pattern={pattern}")
    assert ranks_by_file(view) == expected
    assert set(ignored(view).values()) == {"does not match the pattern"}


@pytest.mark.parametrize("pattern", ["/traces/{rank}.json", "../{rank}.json", "rank{N}.json"])
def test_a_bad_pattern_is_refused(source, pattern):
    result = run(RANKFS_CAT, f"-opattern={pattern}", source, "status", check=False)
    assert result.returncode != 0 and pattern in result.stderr


@pytest.mark.parametrize("name", ["rank0.json", "rank0.json.gz"])
@pytest.mark.parametrize("count", [3, 30_000])
def test_a_rank_stated_after_the_events_beats_the_name(source, name, count):
    late = {"distributedInfo": {"rank": 2, "world_size": 4}, "baseTimeNanoseconds": 10**18}
    document = {"traceEvents": [span(index) for index in range(count)], **late}
    view = Cat(write(source, {name: json.dumps(document)}))
    assert view.states() == ["missing", "missing", "complete", "missing"]
    assert view.events(2)[0]["ts"] == 10**18 + 1000


def test_cycles_are_joined_in_the_order_of_their_events(source):
    write(source, {"z.json": kineto(1, rank=0), "a.json.gz": kineto(2, rank=0, start=50)})
    assert names(Cat(source)) == ["op0", "op50", "op51"]


def test_cycles_of_a_job_with_no_process_group_are_rank_0(source):
    name = "vm_41.179821791964154359{}.pt.trace.json".format
    write(source, {name(1): kineto(1), name(2): kineto(1, start=9)})
    assert names(Cat(source)) == ["op0", "op9"]


def test_real_cycles_give_each_rank_all_of_its_own():
    rows = Cat(SAMPLES / "cycles").ranks()
    assert [row["state"] for row in rows] == ["complete", "complete", "missing", "missing"]
    assert [(row["pid"], row["events"]) for row in rows[:2]] == [(13094, 627), (13095, 625)]


@pytest.mark.parametrize(
    "files",
    [
        {"rank3.json": execution_trace(), "rank03.json": execution_trace()},
        {"rank3.json": kineto(), "rank03.json": kineto(start=9)},
        {"a.json": kineto(rank=3), "a.json.gz": kineto(rank=3)},
        {"a.json": kineto(rank=3), "b.json": kineto(rank=3, pid=42, start=9)},
        {"a.json": kineto(20, rank=3), "b.json": kineto(20, rank=3, start=9)},
        {f"step{pid}.json": kineto(rank=3, pid=pid, start=pid, host_name="n0") for pid in (5, 50)},
    ],
    ids=["padded", "padded kineto", "copy", "another process", "overlapping", "two launches"],
)
def test_two_files_for_one_rank_are_an_error_that_names_both(source, files):
    (row,) = [row for row in Cat(write(source, files)).ranks() if row["rank"] == 3]
    assert row["state"] == "error"
    assert all(text in row["note"] for text in [*files, "-o pattern="])


def test_formats_side_by_side_are_runs_of_their_own(source):
    write(source, {"rank-0.json": kineto(), "rank-0.et.json": execution_trace()})
    assert names(Cat(source)) == ["op0", "op1", "op2"]
    assert names(Cat(source, "run=execution-trace")) == ["node0", "node1"]
    assert names(Cat(source, "format=execution-trace")) == ["node0", "node1"]


@pytest.mark.parametrize(
    "sample, format",
    [
        ("kineto/legacy.json", "kineto"),
        ("execution-trace/et-name-tab.et.json", "execution-trace"),
        ("param/rank0.json", "param"),
        ("flight-recorder/comm_lib_trace_rank_1", "flight-recorder"),
        ("pickle/comm_lib_trace_rank_1", "flight-recorder"),
        ("parsec/tiny-0.prof", "parsec"),
        ("jsonl/rank0.jsonl", "jsonl"),
    ],
)
def test_content_tells_the_format(source, sample, format):
    shutil.copy(SAMPLES / sample, source / "plain")
    (source / "packed").write_bytes(run("gzip", "-c", source / "plain", text=False).stdout)
    plain, packed = Cat(source / "plain"), Cat(source / "packed")
    assert plain.json("status.json")["format"] == packed.json("status.json")["format"] == format
    assert plain.events(0) == packed.events(0) != []


def test_a_format_can_be_forced(source):
    write(source, {"out.log": 'starting\n{"name": "a"}\n', "notes.txt": "hello\n"})
    assert Cat(source).ranks() == []
    view = Cat(source, "format=jsonl")
    assert summary(view) == ("complete", 1, 1, 0)
    assert list(ignored(view)) == ["notes.txt"]


def test_unrelated_files_are_ignored_with_a_reason(source, tmp_path):
    write(tmp_path, {"secret.json": kineto(rank=2)})
    write(
        source,
        {
            "rank0.json": kineto(rank=0),
            "rank1.json.tmp": kineto(rank=1),
            ".rank1.json.Xq3": kineto(rank=1),
            "config.json": json.dumps({"nodes": [{"host": "n0"}], "entries": []}),
            "sizes.json": "[1, 2, 3]",
            "args_v2.json": '{"lr": 0.1}\n',
            "train.py": "import torch\n",
            "nothing": "",
            "old/rank1.json": kineto(rank=1),
        },
    )
    os.mkfifo(source / "rank3.json")
    (source / "rank2.json").symlink_to(tmp_path / "secret.json")
    (source / "rank4.json").symlink_to("../secret.json")
    (source / "pipe").symlink_to("rank3.json")
    view = Cat(source)
    assert view.states() == ["complete"]
    reasons = {
        "rank1.json.tmp": "not yet committed",
        ".rank1.json.Xq3": "hidden",
        "config.json": "not in a trace format",
        "sizes.json": "not in a trace format",
        "args_v2.json": "not in a trace format",
        "train.py": "not in a trace format",
        "nothing": "empty",
        "old": "a folder",
        "rank3.json": "not a regular file",
        "pipe": "not a regular file",
        "rank2.json": "out of SOURCE",
        "rank4.json": "out of SOURCE",
    }
    found = ignored(view)
    assert found.keys() == reasons.keys()
    assert {name: found[name] for name in found if reasons[name] not in found[name]} == {}


def test_a_pattern_follows_no_link_out_of_the_source(source, tmp_path):
    write(tmp_path, {"private/rank1.json": kineto()})
    write(source, {"a/rank0.json": kineto()})
    (source / "b").symlink_to(tmp_path / "private")
    assert Cat(source, "pattern=*/rank{rank}.json").states() == ["complete"]


def test_a_temporary_file_is_read_when_it_is_the_source(source):
    write(source, {"trace.json.tmp": kineto()[:-10]})
    assert summary(Cat(source / "trace.json.tmp")) == ("partial", 2, 0, 0)


def test_an_empty_or_broken_file_is_a_rank_like_its_neighbours(source):
    files = {"t0.json": execution_trace(), "t1.json": "", "t2.json": '{"sch'}
    view = Cat(write(source, {**files, "t3.json.gz": b"\x1f\x8b\x08" + b"\xff" * 99}))
    assert view.states() == ["complete", "partial", "partial", "error"]
    assert view.bytes("rank1.jsonl") == b""


def test_ranks_that_the_job_promises_are_missing(source):
    shutil.copy(SAMPLES / "flight-recorder/comm_lib_trace_rank_1", source / "dump1")
    assert Cat(source).states() == ["missing", "complete", "missing", "missing"]


def many_ranks(source, count):
    for rank in range(count):
        (source / f"{rank}.json").write_text(f'[{{"comms": "wait", "req": {rank}}}]')
    return ["prlimit", "--nofile=64", RANKFS_CAT, source]


@pytest.mark.parametrize("count", [500, pytest.param(100_000, marks=pytest.mark.slow)])
def test_ranks_outnumber_descriptors(source, count):
    command = many_ranks(source, count)
    rows = json.loads(run(*command, "status.json").stdout)["ranks"]
    assert [(row["state"], row["events"]) for row in rows] == [("complete", 1)] * count
    assert json.loads(run(*command, f"rank{count - 1}.jsonl").stdout)["args"]["req"] == count - 1
