"""Traces that PyTorch and PaRSEC really wrote give what an independent reading of them gives."""

import csv
import json
import pickle
import re
import zlib
from collections import Counter
from pathlib import Path

import pytest
from foreign import contents, execution_trace_lines, kineto_lines, lines, parse
from harness import SHARED_TRACES, Cat

pytestmark = pytest.mark.skipif(not SHARED_TRACES.is_dir(), reason=f"there is no {SHARED_TRACES}")

TOOLS = ["param", "pytorch"]
STATES = {"complete": "complete", "invalid": "complete", "cut-off": "partial"}

# What users typed, which PyTorch wrote out without escaping it.
TYPED = ['load "train" split', "data\\shard\\01", "first line\nsecond line", "col1\tcol2"]
TYPED += ['my "key"', 'run /"baseline/" v2']


def expected_sources():
    """{source: its rows}. Odd and single files are each a source of their own."""
    sources = {}
    for table in filter(Path.exists, [SHARED_TRACES / name / "expected.tsv" for name in TOOLS]):
        with open(table, newline="") as file:
            for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE):
                row["path"] = table.parent / row["folder"] / row["file"]
                row["rank"] = 0 if row["rank"] == "-" else int(row["rank"])
                alone = row["folder"] in ("odd", "single")
                sources.setdefault(row["path"] if alone else row["path"].parent, []).append(row)
    return sources


def close_after_last_event(text):
    end = len(text)
    while True:
        end = text.rindex("}", 0, end)
        try:
            return parse(text[: end + 1] + "]}")
        except ValueError:
            continue


def load(row):
    path = row["path"]
    if row["format"].endswith("pickle"):
        return parse(json.dumps(pickle.loads(path.read_bytes())))
    if row["state"] == "cut-off":
        data = path.read_bytes()
        data = zlib.decompressobj(31).decompress(data) if path.suffix == ".gz" else data
        return close_after_last_event(data.decode())
    text = contents(path).decode()
    for typed in TYPED if row["state"] == "invalid" else []:
        text = text.replace(f'"{typed}"', json.dumps(typed))
    return parse(text)


def check_file(row, shown):
    document = load(row)
    if row["format"].startswith("kineto"):
        assert shown == list(kineto_lines(document, row["rank"]))
    elif row["format"] == "execution-trace":
        assert shown == list(execution_trace_lines(document, row["rank"]))
    else:
        assert [(line["ts"], line["name"], line["args"]) for line in shown] == [
            (entry["time_created_ns"], entry["profiling_name"], entry)
            for entry in document["entries"]
        ]


SOURCES = expected_sources()


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: path.name)
def test_every_event_is_as_python_reads_it(mount, path):
    view = mount(path)
    status = view.json("status.json")
    assert SOURCES[path][0]["format"].startswith(status["format"])
    assert status["ignored"] == []

    with_files = [rank for rank in status["ranks"] if rank["state"] != "missing"]
    assert {rank["rank"] for rank in with_files} == {row["rank"] for row in SOURCES[path]}
    for rank in with_files:
        rows = [row for row in SOURCES[path] if row["rank"] == rank["rank"]]
        assert rank["state"] == STATES[rows[0]["state"]]
        assert (rank["repaired"], rank["skipped"]) == (rows[0]["state"] == "invalid", 0)
        shown = lines(view, rank["rank"])
        assert rank["events"] == len(shown) == sum(int(row["events"]) for row in rows)
        for row in rows:
            check_file(row, shown[: int(row["events"])])
            del shown[: int(row["events"])]


@pytest.mark.parametrize("folder", ["complete", "standalone"])
def test_parsec_profiles_are_as_parsec_reads_them(mount, folder):
    path = SHARED_TRACES / "parsec" / folder
    view = mount(path)
    files = re.split(r"^file ", (path / "expected.txt").read_text(), flags=re.M)[1:]
    assert view.states() == ["complete"] * len(files)
    for text in files:
        shown = lines(view, int(re.search(r"rank=(\d+)", text)[1]))
        dictionary = re.findall(r'^  dict \d+ "(.*?)"', text, flags=re.M)
        threads = re.findall(r"iterated=(\d+) .* time_sum=(\d+) by_key=(.*),", text)
        assert len(shown) == sum(int(count) for count, _, _ in threads)
        for thread, (_, time_sum, by_key) in enumerate(threads):
            events = [event for event in shown if event["tid"] == thread]
            assert sum(event["ts"] for event in events) == int(time_sum)
            counts = Counter()
            for key, count in (map(int, pair.split(":")) for pair in by_key.split(",")):
                counts[dictionary[key // 2], "BE"[key % 2]] += count
            assert Counter((event["name"], event["ph"]) for event in events) == counts


def test_killed_parsec_jobs_are_two_empty_runs():
    for run, ranks in [("parsec-sp", 1), ("parsec-stencil", 2)]:
        rows = Cat(SHARED_TRACES / "parsec/killed", f"run={run}").ranks()
        assert [(row["state"], row["events"]) for row in rows] == [("partial", 0)] * ranks
        assert "magic" in rows[0]["note"]
