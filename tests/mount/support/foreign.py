"""Makes other tools' files, and reads them with Python's json for the answers that tests expect."""

import gzip
import json
from decimal import Decimal

from harness import FIXTURES

SAMPLES = FIXTURES / "formats"
BASE = 1790857026000000000


def span(index, pid=41, **more):
    event = {"ph": "X", "name": f"op{index}", "pid": pid, "tid": 1, "ts": index + 1, "dur": 2}
    return {**event, **more}


def kineto(events=3, rank=None, size=None, start=0, pid=41, indent=2, **header):
    """The text of a Kineto file. `events` is a list, or how many spans to make."""
    if isinstance(events, int):
        events = [span(start + index, pid) for index in range(events)]
    if rank is not None:
        header["distributedInfo"] = {"rank": rank, **({"world_size": size} if size else {})}
    return json.dumps({"schemaVersion": 1, **header, "traceEvents": events}, indent=indent)


def execution_trace(count=2, name="node"):
    nodes = [{"id": i, "name": f"{name}{i}", "ctrl_deps": 1, "inputs": {}} for i in range(count)]
    return json.dumps({"schema": "1.1.1", "pid": 7, "nodes": nodes, "finish_ts": 9}, indent=1)


def write(folder, files):
    """Writes {path: text or bytes}, with gzip where a name asks for it and the content is text."""
    for name, content in files.items():
        if isinstance(content, str):
            content = gzip.compress(content.encode()) if name.endswith(".gz") else content.encode()
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def append(path, content):
    with open(path, "ab") as file:
        file.write(content.encode() if isinstance(content, str) else content)


def parse(text):
    return json.loads(text, parse_float=Decimal)


def contents(path):
    data = path.read_bytes()
    return gzip.decompress(data) if path.suffix == ".gz" else data


def lines(view, rank=0):
    """A rank's events, with every number exact."""
    return [parse(line) for line in view.bytes(f"rank{rank}.jsonl").decode().split("\n")[:-1]]


def names(view, rank=0):
    return [event["name"] for event in lines(view, rank)]


def ignored(view):
    return {entry["file"]: entry["why"] for entry in view.json("status.json")["ignored"]}


def summary(view, rank=0):
    row = next(row for row in view.ranks() if row["rank"] == rank)
    return row["state"], row["events"], row["skipped"], row["repaired"]


def kineto_lines(document, rank):
    base = document.get("baseTimeNanoseconds", 0)
    for event in document["traceEvents"]:
        line = {"name": "", **event, "rank": rank}
        if "ts" in event:
            line["ts"] = base + int(event["ts"] * 1000)
        if "dur" in event:
            line["dur"] = int(event["dur"] * 1000)
        yield line


def execution_trace_lines(document, rank):
    for node in document["nodes"]:
        attributes = {each["name"]: each["value"] for each in node.get("attrs", [])}
        thread = attributes.get("tid", node.get("tid"))
        line = {"rank": rank, "ph": "i", "name": node["name"], "args": node}
        yield line if thread is None else {**line, "tid": thread}
