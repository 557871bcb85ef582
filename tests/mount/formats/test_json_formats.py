"""What the readers of JSON make of valid, invalid and oversized files."""

import gzip
import json
import zlib
from decimal import Decimal

import pytest
from foreign import (
    BASE,
    SAMPLES,
    contents,
    execution_trace,
    kineto,
    kineto_lines,
    lines,
    names,
    parse,
    span,
    summary,
    write,
)
from harness import Cat

CYCLE = SAMPLES / "cycles/vm_13094.1798217919641543590.pt.trace.json.gz"


def view_of(source, content, name="rank0.json"):
    return Cat(write(source, {name: content}) / name)


def test_a_real_kineto_file_loses_no_field():
    assert lines(Cat(CYCLE)) == list(kineto_lines(parse(contents(CYCLE)), 0))


def test_times_are_exact(source):
    times = {
        "7360760795454.154": 7360760795454154,
        "7360760795454.1545": 7360760795454155,
        "1.5e3": 1500000,
        "25E-3": 25,
        "-0.001": -1,
        '"12.5"': 12500,
    }
    events = ",".join(f'{{"ph": "X", "ts": {time}, "dur": {time}}}' for time in times)
    view = view_of(source, f'{{"baseTimeNanoseconds": {BASE}, "traceEvents": [{events}]}}')
    assert [(e["ts"] - BASE, e["dur"]) for e in lines(view)] == [(t, t) for t in times.values()]


def test_fields_that_clash_with_a_rank_file_s_are_renamed(source):
    view = view_of(source, kineto([{"ph": "X", "name": 5, "ts": 1e30, "rank": 9}]))
    assert lines(view) == [
        {"rank": 0, "ph": "X", "name": "", "source_name": 5, "source_ts": 10**30, "source_rank": 9}
    ]


def test_the_legacy_exporter_s_bare_array_is_read():
    view = Cat(SAMPLES / "kineto/legacy.json")
    first, _, last = lines(view)
    assert (first["ts"], first["args"]) == (12500, {"alpha": "nan"})
    assert (last["ts"], last["dur"], last["args"]["other"]) == (16000, 1, "-inf")
    assert summary(view) == ("complete", 3, 0, 2)


def test_param_steps_are_named_by_their_operation():
    view = Cat(SAMPLES / "param")
    assert names(view) == ["init", "all_reduce", "gemm", "all_to_allv", "wait"]
    assert [e.get("ts") for e in lines(view)] == [None, 0, None, 2**53 + 1, 2**53 + 9]
    assert [e["args"] for e in lines(view)] == parse(contents(SAMPLES / "param/rank0.json"))
    assert view.states() == ["complete", "missing"]


def test_json_lines_go_whole_into_args():
    view = Cat(SAMPLES / "jsonl")
    first, second, timed, last = lines(view)
    arguments = {"step": 1, "loss": Decimal("2.5"), "name": "train"}
    assert first == {"rank": 0, "ph": "i", "name": "train", "args": arguments}
    assert second["args"]["loss"] == "nan"
    assert (timed["ts"], timed["dur"], timed["ph"]) == (1798217919641543590, 1500, "X")
    assert (last["rank"], last["name"], last["args"]["rank"]) == (0, "", 9)
    assert summary(view) == ("complete", 4, 1, 1)
    offset = contents(SAMPLES / "jsonl/rank0.jsonl").index(b"Traceback")
    assert view.ranks()[0]["note"].endswith(f"skipped is at byte {offset}")


def test_a_json_lines_time_may_be_written_as_a_float(source):
    view = view_of(source, '{"ts": 1.7982179196415e+18, "dur": 250.0}\n', "rank0.jsonl")
    assert [(line["ts"], line["dur"]) for line in view.events(0)] == [(1798217919641500000, 250)]


@pytest.mark.parametrize("name", ["rank0.jsonl", "rank0.jsonl.gz", "rank0.json", "rank0.log"])
@pytest.mark.parametrize(
    "text, expected",
    [
        ('{"a": 1}\n{"a": 2}', ("complete", 2, 0, 0)),
        ('{"a": 1}', ("complete", 1, 0, 0)),
        ('{"a": 1}\r\n{"a": NaN, "name": "x"} ', ("complete", 2, 0, 1)),
        ('{"a": 1}\r{"a": 2}\r', ("complete", 2, 0, 0)),
        ('{"a": 1}\n{"a": 2}{"a": 3}\n', ("complete", 3, 0, 0)),
        ('{"a": 1}\n{"a": {"b": 2}', ("partial", 1, 0, 0)),
        ('{"a": 1}\n{"a": "b}', ("partial", 1, 0, 0)),
    ],
)
def test_a_json_line_counts_once_it_is_whole(source, name, text, expected):
    assert summary(view_of(source, text, name)) == expected


@pytest.mark.parametrize(
    "restyle",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\n\n" + text.replace("\n", "\n \n") + "\n\n",
        lambda text: "".join(line.strip() for line in text.splitlines()),
        lambda text: "\n".join(line.strip() for line in text.splitlines()),
        lambda text: text.replace("\n  ", "\n\t"),
        lambda text: text.replace('": ', '"  :\n '),
    ],
    ids=["BOM", "CRLF", "blank lines", "one line", "flush left", "tabs", "spaced"],
)
@pytest.mark.parametrize("sample", [CYCLE, SAMPLES / "execution-trace/et-name-quote.et.json"])
def test_layout_changes_nothing(source, sample, restyle):
    view = view_of(source, restyle(contents(sample).decode()))
    assert view.bytes("rank0.jsonl") == Cat(sample).bytes("rank0.jsonl")
    assert summary(view) == summary(Cat(sample))


TYPED_NAMES = [
    'load "train" split',
    '"quoted"',
    'say "a", "b"',
    '5" disk',
    'x": "y',
    'config {"lr": 0.1, "tags": ["a", "b"]}',
    'd["key"]',
    "data\\shard\\01",
    "C:\\new\\users\\",
    "first line\nsecond line",
    "tab\tand \x1b[31m escape",
    'größe "日本" 🙂',
]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("typed", TYPED_NAMES)
def test_an_unescaped_name_is_kept_as_typed(source, typed, indent):
    events = [span(0), span(1, name="NAME"), span(2, args={"note": "NAME"}), span(3)]
    view = view_of(source, kineto(events, indent=indent, note="NAME").replace("NAME", typed))
    shown = lines(view)
    assert [event["name"] for event in shown] == ["op0", typed, "op2", "op3"]
    assert (shown[1]["ts"], shown[2]["args"]) == (2000, {"note": typed})
    assert summary(view) == ("complete", 4, 0, 3)


def test_metadata_may_hold_what_looks_like_the_document_s_end(source):
    view = view_of(source, kineto(note="NOTE").replace("NOTE", 'a "}b" c'))
    assert summary(view) == ("complete", 3, 0, 1)


def test_invalid_utf8_is_replaced_and_counted(source):
    view = view_of(source, execution_trace().encode().replace(b"node1", b"caf\xe9"))
    assert names(view) == ["node0", "caf\ufffd"]
    assert summary(view) == ("complete", 2, 0, 1)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize(
    "damage",
    ['{"ph": "X", "ts": 1 2}', '{"name": "cut', '{"ph": "X", "args": {"a": [1, ', "\0" * 50],
    ids=["two numbers", "open string", "open array", "hole"],
)
def test_damage_costs_one_event(source, damage, place, indent):
    events = [span(0), span(1)]
    events.insert(place, "DAMAGE")
    view = view_of(source, kineto(events, indent=indent).replace('"DAMAGE"', damage))
    assert names(view) == ["op0", "op1"]
    # A last event that stays open takes in the closing brackets, as if the file were cut off.
    assert summary(view) in [("complete", 2, 1, 0), *[("partial", 2, 0, 0)] * (place == 2)]


@pytest.mark.parametrize("damage", ['{"ph": "X", "args": {"dims": [[2, 2]', "]"])
def test_damage_in_one_long_line_does_not_cost_the_rest(source, damage):
    text = json.dumps([span(0), "DAMAGE", *map(span, range(1, 9))]).replace('"DAMAGE"', damage)
    view = view_of(source, text)
    assert names(view) == [f"op{index}" for index in range(9)]
    assert summary(view)[:3] == ("complete", 9, 1)


@pytest.mark.parametrize("indent", [None, 0, 2])
def test_what_looks_like_events_inside_a_valid_one_stays_there(source, indent):
    inner = {"list": [span(1)] * 9, "mixed": [1, span(2)], "text": kineto()}
    view = view_of(source, kineto([span(0, args=inner)], indent=indent))
    assert [event["args"] for event in lines(view)] == [inner]


def test_gzip_members_follow_each_other(source):
    text = kineto().encode()
    view = view_of(source, gzip.compress(text[:99]) + gzip.compress(text[99:]) + bytes(9), "a.gz")
    assert summary(view) == ("complete", 3, 0, 0)


def test_a_gzip_stream_is_partial_without_its_checksum_and_an_error_with_a_wrong_one(source):
    packed = gzip.compress(kineto().encode())
    assert summary(view_of(source, packed[:-3], "a.gz")) == ("partial", 3, 0, 0)
    assert summary(view_of(source, packed[:-8] + bytes(8), "a.gz")) == ("error", 3, 0, 0)


def bomb():
    packer = zlib.compressobj(wbits=31)
    start = packer.compress(b'[{"ph": "i", "name": "op0"},')
    return start + b"".join(packer.compress(b" " * 2**20) for _ in range(24)) + packer.flush()


def nested(depth):
    return kineto([span(0), span(1, args="A")]).replace('"A"', "[" * depth + "]" * depth)


@pytest.mark.parametrize(
    "make, limit",
    [
        (lambda: kineto([span(0), span(1, name="x" * 2**25)]), "event size limit of 32 MiB"),
        (lambda: '{"name": "op0"}\n{"name": "' + "x" * 2**25, "event size limit of 32 MiB"),
        (lambda: nested(100_000), "nesting limit of 512"),
        (bomb, "gzip expansion limit of 500"),
    ],
    ids=["event", "line", "nesting", "gzip"],
)
def test_past_a_limit_the_rank_is_an_error_that_names_it(source, make, limit):
    view = view_of(source, make())
    (row,) = view.ranks()
    assert row["state"] == "error" and limit in row["note"]
    assert json.loads(view.before_damage("rank0.jsonl"))["name"] == "op0"


def test_within_the_limits_all_is_read(source):
    assert summary(view_of(source, nested(511))) == ("complete", 2, 0, 0)
    assert names(view_of(source, kineto([span(0, name="x" * 2**23)]))) == ["x" * 2**23]


def test_a_rank_past_the_limit_is_an_error(source):
    write(source, {"rank0.json": kineto(rank=0), "rank1.json": kineto(rank=10**30)})
    first, second = Cat(source).ranks()
    assert (first["state"], second["state"]) == ("complete", "error")
    assert "rank number limit" in second["note"]


def test_with_nowhere_for_a_cache_the_lines_are_the_same(source, monkeypatch):
    view = view_of(source, json.dumps([span(index) for index in range(20_000)]), "a.json.gz")
    cached = view.bytes("rank0.jsonl")
    monkeypatch.setenv("TMPDIR", str(source / "absent"))
    assert view.bytes("rank0.jsonl") == cached and cached.count(b"\n") == 20_000
