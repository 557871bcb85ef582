"""The lines of rankfs's own ranks: their text, and reading them from any place."""

import gzip
import json
import math
import os
import random
import struct
import time

import pytest
from harness import Cat, run, wait_for

AWKWARD_TEXT = ["", "plain", 'a"b\\c', "new\nline\t\x1b[31m\x7f", "é☃𝄞\u0085", "x" * 3000]


def random_value(kind, dice):
    if kind == "int":
        return dice.getrandbits(dice.randrange(64)) * dice.choice([1, -1])
    if kind == "str":
        return dice.choice(AWKWARD_TEXT)
    number = struct.unpack("d", dice.randbytes(8))[0]
    if dice.random() < 0.5 or not math.isfinite(number):
        number = round(dice.uniform(-1000, 1000), dice.randrange(18))
    return number


def test_a_line_has_the_documented_keys_in_order(source, tracer):
    before = time.time_ns()
    rank = tracer(source, rank=3, size=4)
    step = rank.define("step", "n:int loss:float phase:str")
    rank.begin(step, -7, 0.25, "warm")
    rank.end(step)
    rank.instant(rank.define("mark"))
    rank.close()

    lines = Cat(source).text("rank3.jsonl").splitlines()
    times, rests = zip(*(line.removeprefix('{"ts":').split(",", 1) for line in lines))
    origin = f'"rank":3,"tid":{rank.pid},'
    assert rests == (
        origin + '"ph":"B","name":"step","args":{"n":-7,"loss":0.25,"phase":"warm"}}',
        origin + '"ph":"E","name":"step"}',
        origin + '"ph":"i","name":"mark"}',
    )
    assert all(before - 10**9 < int(each) < time.time_ns() + 10**9 for each in times)


def test_random_types_and_values_read_back_exactly(source, tracer):
    dice = random.Random(1)
    rank = tracer(source)
    types = []
    for number in range(70):
        kinds = dice.choices(dice.choice([["int"], ["int", "float", "str"]]), k=number % 14)
        fields = {f'f"{i}é': kind for i, kind in enumerate(kinds)}
        name = dice.choice(AWKWARD_TEXT[:-1]) + str(number)
        words = " ".join(f"{field}:{kind}" for field, kind in fields.items())
        types.append((rank.define(name, words), name, fields))

    expected = []
    for _ in range(2000):
        kind, name, fields = dice.choice(types)
        args = {field: random_value(each, dice) for field, each in fields.items()}
        rank.instant(kind, *args.values())
        expected.append((name, args))
    rank.close()

    view = Cat(source)
    assert [(event["name"], event.get("args", {})) for event in view.events(0)] == expected
    assert view.ranks()[0]["events"] == 2000
    assert view.ranks()[0]["repaired"] == 0


def test_what_json_cannot_hold_is_spelled_out_or_counted(source, tracer):
    rank = tracer(source)
    kind = rank.define("odd", "f:float s:str")
    rank.instant(kind, math.nan, None)
    rank.instant(kind, -math.inf, b"a\xffb")
    rank.instant(kind, math.inf, "y" * 70000)
    rank.instant(rank.define(b"bad\xc3"))
    rank.close()

    view = Cat(source)
    nan, invalid, cut, name = view.events(0)
    assert nan["args"] == {"f": "nan", "s": ""}
    assert invalid["args"] == {"f": "-inf", "s": "a\ufffdb"}
    assert cut["args"]["f"] == "inf" and 59000 < len(cut["args"]["s"]) <= 60000
    assert name["name"] == "bad\ufffd"
    assert view.ranks()[0]["repaired"] == 3


def test_reads_at_random_places_match_the_whole(source, tracer, mount):
    rank = tracer(source)
    for count in [1, 30000, 5, 900, 20000]:
        rank.events(count, 2)
        rank.sync()
    whole = Cat(source).bytes("rank0.jsonl")
    path = mount(source).path / "rank0.jsonl"

    dice = random.Random(2)
    places = [(dice.randrange(len(whole)), 1 << dice.randrange(20)) for _ in range(60)]
    reader = (
        "import json, os, sys\n"
        "fd = os.open(sys.argv[1], os.O_RDONLY)\n"
        "for offset, size in json.load(sys.stdin):\n"
        "    sys.stdout.buffer.write(os.pread(fd, size, offset))\n"
    )
    got = run("python3", "-c", reader, path, input=json.dumps(places).encode(), text=False).stdout
    assert got == b"".join(whole[offset : offset + size] for offset, size in places)


def inode(path):
    return run("stat", "-c%i", path).stdout


def test_a_log_that_shrinks_becomes_a_new_file(source, tracer, mount):
    rank = tracer(source)
    rank.events(100)
    rank.sync()
    log = source / "run/rank0.0.log"
    first_part = log.stat().st_size
    rank.events(100)
    rank.close()
    view = mount(source)
    whole = view.bytes("rank0.jsonl")
    before = inode(view.path / "rank0.jsonl")

    os.truncate(log, first_part + 3)
    wait_for(lambda: inode(view.path / "rank0.jsonl") != before)
    assert view.before_damage("rank0.jsonl").splitlines() == whole.splitlines()[:100]
    wait_for(lambda: view.states() == ["error"])
    assert f"rank0.0.log is damaged or cut short at byte {first_part}" in view.text("status")


@pytest.mark.parametrize("count", [100, 100_000])
@pytest.mark.parametrize("cached", [False, True])
def test_a_flipped_byte_ends_the_file_in_an_error(source, tracer, mount, count, cached):
    rank, log = tracer(source), source / "run/rank0.0.log"
    rank.events(count)
    rank.sync()
    place, prefix = log.stat().st_size + 20, Cat(source).bytes("rank0.jsonl")
    rank.events(100)
    rank.close()
    view = mount(source)
    path = view.path / "rank0.jsonl"
    if cached:
        assert view.bytes("rank0.jsonl").count(b"\n") == count + 100
    with log.open("r+b") as file:
        os.pwrite(file.fileno(), bytes([os.pread(file.fileno(), 1, place)[0] ^ 1]), place)

    assert Cat(source).before_damage("rank0.jsonl") == prefix
    assert json.loads(Cat(source).before_damage("export/timeline.json"))["traceEvents"]
    wait_for(lambda: int(run("stat", "-c%s", path).stdout) == len(prefix))
    for _ in range(2):  # the second could come from the page cache
        result = run("cat", path, text=False, check=False)
        assert result.stdout == prefix and b"Input/output error" in result.stderr
    last = run("tail", "-n1", path, text=False, check=False).stdout
    assert last == prefix.splitlines(keepends=True)[-1]
    assert view.states() == ["error"]


def test_another_tools_damaged_file_ends_in_an_error_too(source, mount):
    packed = gzip.compress(b'{"name":"a"}\n{"name":"b"}\n')
    (source / "rank0.jsonl.gz").write_bytes(packed[:-8] + bytes(8))
    for view in Cat(source), mount(source):
        assert view.before_damage("rank0.jsonl").count(b"\n") == 2


def test_a_log_that_is_only_touched_stays_the_same_file(source, tracer, mount):
    rank = tracer(source)
    rank.events(100)
    rank.close()
    view = mount(source)
    before = view.bytes("rank0.jsonl"), inode(view.path / "rank0.jsonl")

    os.utime(source / "run/rank0.0.log", (1000, 1000))
    time.sleep(0.2)  # longer than a look at a finished log stands unchecked
    assert view.states() == ["complete"]
    assert (view.bytes("rank0.jsonl"), inode(view.path / "rank0.jsonl")) == before


def test_a_rank_that_lost_its_state_file_still_shows_its_events(source, tracer):
    rank = tracer(source)
    rank.events(10)
    rank.close()
    whole = Cat(source).bytes("rank0.jsonl")

    next(source.glob("run/*.ranks")).unlink()
    assert Cat(source).before_damage("rank0.jsonl") == whole
    [status] = Cat(source).ranks()
    assert (status["state"], status["events"]) == ("error", 10)
    assert status["note"] == "its host's file: No such file or directory"


def test_a_runs_own_folder_opens_as_a_source(source, tracer):
    rank = tracer(source, env={"RANKFS_RUN": "first"})
    rank.events(10)
    rank.close()

    view = Cat(source / "first")
    assert view.bytes("rank0.jsonl") == Cat(source).bytes("rank0.jsonl")
    assert (view.json("status.json")["run"], view.json("status.json")["ignored"]) == ("first", [])


def test_a_log_long_enough_to_be_measured_in_parallel_has_its_true_size(source, tracer, mount):
    rank = tracer(source)
    rank.events(300_000, 2)
    rank.sync()
    rank.instant(rank.define("late", "s:str"), "a type that is defined between two batches")
    rank.events(100_000)
    rank.close()

    path = mount(source).path / "rank0.jsonl"
    size = run("stat", "-c%s", path).stdout.strip()
    assert run("sh", "-c", 'cat "$0" | wc -lc', path).stdout.split() == ["700001", size]
    assert json.loads(run("tail", "-n1", path).stdout)["args"] == {"thread": 0, "n": 399_999}
