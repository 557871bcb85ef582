"""PaRSEC profiles, real and made up."""

import gzip
import json
import random
import re
import struct

import pytest
from harness import FIXTURES, SHARED_TRACES, Cat, run, wait_for
from parsec_profiles import MAGIC, Event, read_profile, write_profile

PLAIN = [("N/A", "", 0), ("task", "", 0)]


def real(name):
    return gzip.decompress((FIXTURES / f"parsec/{name}.prof.gz").read_bytes())


def view(source, data, name="job-0.prof"):
    (source / name).write_bytes(data)
    return Cat(source)


def intervals(count):
    return [Event(2 + number % 2, 100 + number, number // 2) for number in range(2 * count)]


@pytest.mark.parametrize("name, rank", [("stencil-0", 0), ("stencil-1", 1), ("sp-0", 0)])
def test_a_real_profile_equals_an_independent_reading(source, name, rank):
    seen = view(source, real(name), f"{name}.prof")
    expected = read_profile(real(name))
    assert len(expected) > 1000
    assert seen.events(rank) == expected
    assert seen.states()[-1] == "complete"


def test_a_compressed_profile_reads_alike():
    seen = Cat(FIXTURES / "parsec/stencil-0.prof.gz")
    assert seen.events(0) == read_profile(real("stencil-0"))
    assert seen.ranks()[0]["host"] == "n0"


@pytest.mark.parametrize("folder", ["complete", "standalone"])
def test_threads_agree_with_parsecs_own_reader(folder):
    path = SHARED_TRACES / "parsec" / folder
    if not path.exists():
        pytest.skip("the shared traces are absent")
    reports = re.split(r"^file \S+ rank=", (path / "expected.txt").read_text(), flags=re.M)[1:]
    assert reports
    for report in reports:
        events = Cat(path).events(int(report.split()[0]))
        times = [
            [e["ts"] for e in events if e["tid"] == tid] for tid in range(events[-1]["tid"] + 1)
        ]
        expected = re.findall(r"iterated=(\d+) .* time_sum=(\d+)", report)
        assert [(str(len(each)), str(sum(each))) for each in times] == expected


@pytest.mark.parametrize("order", "<>")
def test_payloads_are_decoded_in_either_byte_order(source, order):
    convertor = "b{int8_t};h{uint16_t};i{int};d{double};s{char[5]};f{float};q{uint64_t};l{long}"
    payload = struct.pack(
        order + "bxHid5s3xf4xQq", -3, 65000, -70000, 0.1, b'a"b', 1.5, 2**64 - 1, -(2**63)
    )
    types = [("N/A", "", 0), ("gemm", convertor, len(payload))]
    events = [Event(2, 2**62 + 1, 2**64 - 1, payload, 0xFFFFFFFF), Event(3, 2**62 + 2, 7)]
    begin, end = view(source, write_profile(types, [events], order, rank=3)).events(3)
    fields = {
        "b": -3,
        "h": 65000,
        "i": -70000,
        "d": 0.1,
        "s": 'a"b',
        "f": 1.5,
        "q": 2**64 - 1,
        "l": -(2**63),
    }
    assert begin["args"] == {"event_id": 2**64 - 1, "taskpool": 0xFFFFFFFF, "flags": 1} | fields
    assert (begin["ts"], begin["ph"], begin["name"]) == (2**62 + 1, "B", "gemm")
    assert (end["ph"], end["args"]) == ("E", {"event_id": 7, "taskpool": 1, "flags": 0})


@pytest.mark.parametrize(
    "convertor, fields",
    [
        ("", {"payload": "0100000002000000"}),
        ("a{int};b{struct x}", {"a": 1, "payload": "0100000002000000"}),
        ("a{int};b{double}", {"a": 1, "payload": "0100000002000000"}),
        ("flags{int};flags{int}", {"flags#0": 1, "flags#1": 2}),
    ],
)
def test_no_byte_of_an_odd_payload_is_lost(source, convertor, fields):
    data = write_profile([("x", convertor, 8)], [[Event(0, 1, payload=struct.pack("<ii", 1, 2))]])
    assert (
        view(source, data).events(0)[0]["args"]
        == {"event_id": 0, "taskpool": 1, "flags": 1} | fields
    )


def test_a_killed_job_is_empty_and_says_why():
    seen = Cat(FIXTURES / "parsec/killed")
    rank = seen.ranks()[-1]
    assert (rank["state"], rank["events"], seen.events(1)) == ("partial", 0, [])
    assert "magic" in rank["note"]


def test_a_profile_fills_when_its_magic_arrives(source, mount):
    data = write_profile(PLAIN, [intervals(50)])
    (source / "job-0.prof").write_bytes(data.replace(MAGIC, bytes(len(MAGIC))))
    seen = mount(source)
    assert (seen.states(), seen.events(0)) == (["partial"], [])
    with open(source / "job-0.prof", "r+b") as file:
        file.write(data[:64])
    wait_for(lambda: seen.states() == ["complete"])
    assert seen.events(0) == read_profile(data)


def test_a_cut_profile_gives_a_prefix(source):
    data = real("stencil-0")
    whole = read_profile(data)
    for size in random.Random(1).sample(range(224, len(data) // 2), 8):
        seen = view(source, data[:size])
        events = seen.events(0)
        assert (events, seen.states()) == (whole[: len(events)], ["partial"])


@pytest.mark.parametrize(
    "offset, value, note",
    [
        (48, struct.pack("<i", 1 << 30), "block size"),
        (184, struct.pack("<q", 77), "link leads to no block"),
        (3 * 512 + 8, struct.pack("<q", 3 * 512), "loop"),
        (3 * 512 + 8, struct.pack("<q", -1), "ends before its last record"),
        (2 * 512 + 24, b"\2", "does not belong"),
        (2 * 512 + 25, b"\xff", "not in the dictionary"),
    ],
)
def test_damage_is_an_error_that_keeps_what_precedes_it(source, offset, value, note):
    data = write_profile(PLAIN, [intervals(15)])  # its events are in blocks 3 and then 2
    seen = view(source, data[:offset] + value + data[offset + len(value) :])
    (rank,) = seen.ranks()
    assert rank["state"] == "error" and note in rank["note"]
    events = [json.loads(line) for line in seen.before_damage("rank0.jsonl").splitlines()]
    assert events == read_profile(data)[: 20 if offset > 512 else 0]


def test_flipped_bytes_never_give_invalid_lines(source):
    rng = random.Random(2)
    for rank in range(60):
        data = bytearray(
            write_profile(
                [("x", "a{int};s{char[4]}", 8)], [[Event(0, 1, payload=bytes(8))] * 20], rank=rank
            )
        )
        for _ in range(40):
            data[rng.randrange(512, len(data))] ^= 1 << rng.randrange(8)
        (source / f"job-{rank}.prof").write_bytes(data)
    seen = Cat(source)
    ranks = seen.ranks()
    result = run(*seen.command, *(f"rank{rank}.jsonl" for rank in range(60)), check=False)
    lines = result.stdout.split("\n")[:-1]
    assert result.returncode == any(rank["state"] == "error" for rank in ranks)
    assert len([json.loads(line) for line in lines]) == sum(rank["events"] for rank in ranks) > 0
