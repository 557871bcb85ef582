"""Nothing is left out in silence: what is cut, missing or ignored is named, with its cause."""

import json
import os
import subprocess

import pytest
from foreign import kineto, write
from harness import RANKFS_CAT, TIMEOUT, Cat, run, wait_for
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
    assert run(RANKFS_CAT, source, path).stderr.endswith(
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
