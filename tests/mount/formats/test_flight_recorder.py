"""Flight Recorder dumps, as JSON and as pickles."""

import gzip
import json
import os
import pickle
import random
import struct

import pytest
from harness import FIXTURES, Cat, wait_for

NAME = "comm_lib_trace_rank_0"
PICKLED = (FIXTURES / "gloo/skip-pickle" / NAME).read_bytes()


def view(source, data):
    (source / NAME).write_bytes(data)
    return Cat(source)


def expected_lines(dump, rank):
    return [
        {
            "ts": e["time_created_ns"],
            "rank": rank,
            "tid": e["thread_id"],
            "ph": "i",
            "name": e["profiling_name"],
            "args": e,
        }
        for e in json.loads(json.dumps(dump["entries"]))
    ]


def with_entry(value):
    """A dump whose one entry has the opcodes `value` under the key "x"."""
    return b"\x80\x02}X\x07\0\0\0entries]}X\x01\0\0\0x" + value + b"sas."


def assert_refused(seen, cause):
    rank = seen.ranks()[0]
    assert (rank["state"], rank["events"]) == ("error", 0)
    assert cause in rank["note"]


@pytest.mark.parametrize("folder, load", [("skip-json", json.loads), ("skip-pickle", pickle.loads)])
def test_real_dumps_equal_pythons_reading(folder, load):
    seen = Cat(FIXTURES / "gloo" / folder)
    assert [(rank["state"], rank["events"]) for rank in seen.ranks()] == [
        ("complete", n) for n in (11, 10, 11, 11)
    ]
    for rank in range(4):
        dump = load((FIXTURES / f"gloo/{folder}/comm_lib_trace_rank_{rank}").read_bytes())
        assert seen.events(rank) == expected_lines(dump, rank)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_a_large_dump_saved_again_by_python_reads_alike(source, protocol):
    dump = pickle.loads(PICKLED)
    dump["entries"] = [
        dump["entries"][n % 11] | {"record_id": n, "x": str(n) * 99} for n in range(3000)
    ]
    data = pickle.dumps(dump, protocol)
    assert view(source, gzip.compress(data, 1) if protocol == 3 else data).events(
        0
    ) == expected_lines(dump, 0)


def test_every_kind_of_plain_value_is_kept(source):
    numbers = [
        0,
        255,
        256,
        -1,
        2**31,
        -(2**31) - 1,
        2**63 - 1,
        -(2**63),
        2**64 - 1,
        0.1,
        -1e300,
    ]
    entry = {
        "n": numbers,
        "t": [(), (1,), (1, 2, 3), (1, 2, 3, 4)],
        7: [None, True],
        "s": 'é\n"\\\0😀',
    }
    (line,) = view(source, pickle.dumps({"entries": [entry | {"duration_ms": 1.25}]}, 2)).events(0)
    assert line["args"] == json.loads(json.dumps(entry)) | {"duration_ms": 1.25}
    assert line["dur"] == 1_250_000


def test_invalid_text_is_replaced_and_counted(source):
    seen = view(source, with_entry(b"X\x02\0\0\0a\xff"))
    assert seen.events(0)[0]["args"] == {"x": "a\ufffd"}
    assert seen.ranks()[0]["repaired"] == 1


@pytest.mark.parametrize("protocol", [2, 4])
def test_a_pickle_that_calls_a_function_is_refused(source, tmp_path, protocol):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "called"),)

    assert_refused(
        view(source, pickle.dumps({"entries": [{"x": Call()}]}, protocol)), "refused pickle opcode"
    )
    assert not (tmp_path / "called").exists()


def test_every_opcode_but_those_of_plain_data_is_refused(source):
    plain = b"().GJKMNX]aehjqrstu}\x80\x85\x86\x87\x88\x89\x8a\x8c\x94\x95"
    others = [code for code in range(256) if code not in plain]
    for rank, code in enumerate(others):
        (source / f"comm_lib_trace_rank_{rank}").write_bytes(with_entry(b"N" + bytes([code])))
    for rank, code in zip(Cat(source).ranks(), others, strict=True):
        assert rank["state"] == "error" and f"opcode 0x{code:02x}" in rank["note"]


def doubling(times):
    value = ["x" * 10]
    for _ in range(times):
        value = [value, value]
    return pickle.dumps({"entries": [{"x": value}]}, 2)


@pytest.mark.parametrize(
    "data, cause",
    [
        (doubling(50), "expansion limit"),
        (with_entry(b"]q\0h\0a"), "contains itself"),
        (with_entry(b"N" + b"\x85" * 100_000), "nesting limit"),
        (with_entry(b"(" * 100_000), "nesting limit"),
        (with_entry(b"\x8a\x10" + b"\1" * 16), "64 bits"),
        (with_entry(b"Nr\xff\xff\xff\x7f"), "memo slot"),
        (with_entry(b"h\x09"), "memo slot"),
        (with_entry(b"e"), "no mark"),
        (b"\x80\x02].", "no dictionary"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_hostile_pickle_is_refused_with_its_cause(source, data, cause):
    assert_refused(view(source, data), cause)


def test_a_pickle_past_the_size_limit_is_refused(source):
    seen = view(source, PICKLED)
    os.truncate(source / NAME, 1 << 32)
    assert_refused(seen, "size limit")


def test_a_cut_pickle_commits_nothing(source):
    cuts = [PICKLED[:size] for size in random.Random(3).sample(range(2, len(PICKLED)), 40)]
    for rank, data in enumerate([*cuts, with_entry(b"X" + struct.pack("<I", 2**32 - 1))]):
        (source / f"comm_lib_trace_rank_{rank}").write_bytes(data)
    assert [(rank["state"], rank["events"]) for rank in Cat(source).ranks()] == [
        ("partial", 0)
    ] * 41


def test_a_pickle_fills_when_its_end_arrives(source, mount):
    (source / NAME).write_bytes(PICKLED[:-1])
    seen = mount(source)
    assert (seen.states()[0], seen.events(0)) == ("partial", [])
    with open(source / NAME, "ab") as file:
        file.write(PICKLED[-1:])
    wait_for(lambda: seen.states() == ["complete", "missing", "missing", "missing"])
    assert seen.events(0) == expected_lines(pickle.loads(PICKLED), 0)


def test_cut_json_gives_its_whole_entries(source):
    data = (FIXTURES / "gloo/skip-json" / NAME).read_bytes()
    seen = view(source, data[: data.index(b'"record_id":7')])
    assert seen.events(0) == expected_lines(json.loads(data), 0)[:7]
    assert seen.states() == ["partial"]
