"""export/timeline.json and export/kineto/, for every format."""

import gzip
import json
import os
import random
import re
from collections import Counter, defaultdict
from decimal import Decimal

import pytest
from harness import FIXTURES, SHARED_TRACES, Cat, run, wait_for
from mpi_jobs import each_mpi
from parsec_profiles import Event, write_profile

SLOW = FIXTURES / "gloo/slow"


def parse(data):
    """Strictly, and with exact times."""

    def members(pairs):
        assert len(dict(pairs)) == len(pairs)
        return dict(pairs)

    return json.loads(
        data, parse_float=Decimal, parse_constant=pytest.fail, object_pairs_hook=members
    )


def timeline(seen):
    """Its events, each with `start` and `end` in the nanoseconds of the rank files."""
    document = parse(seen.bytes("export/timeline.json"))
    for event in document["traceEvents"]:
        event["start"] = document["baseTimeNanoseconds"] + int(event["ts"] * 1000)
        event["end"] = event["start"] + int(event.get("dur", 0) * 1000)
    return document["traceEvents"]


def of_kind(events, ph):
    return [event for event in events if event["ph"] == ph]


def write_lines(source, events, rank=0):
    (source / f"rank-{rank}.json").write_text(json.dumps({"traceEvents": events}))


def assert_exports_are_whole(seen):
    ranks = [rank["rank"] for rank in seen.ranks() if rank["state"] != "missing"]
    events = timeline(seen)
    names = [
        (event["pid"], event["args"]["name"]) for event in events if event["name"] == "process_name"
    ]
    assert names == [(rank, f"rank {rank}") for rank in ranks]
    assert all(type(event["tid"]) is int and event["ts"] >= 0 for event in events)
    for rank in ranks:
        expected = Counter(line["name"] for line in seen.events(rank) if line["ph"] not in "EM")
        text = seen.text(f"export/kineto/rank-{rank}.json")
        assert re.search(r'"rank": (\d+)', text)[1] == str(rank)
        for drawn in [event for event in events if event["pid"] == rank], parse(text)[
            "traceEvents"
        ]:
            assert Counter(event["name"] for event in drawn if event["ph"] != "M") == expected


@pytest.mark.parametrize(
    "path", ["gloo/slow", "gloo/skip-pickle", "parsec/sp-0.prof.gz", "parsec/killed"]
)
def test_every_event_is_exported_once(path):
    assert_exports_are_whole(Cat(FIXTURES / path))


@pytest.mark.parametrize(
    "text",
    [
        '[{"comms":"all_reduce","startTime_ns":5},{"compute":"gemm"}]',
        '{"schema":"1.0.1","nodes":[{"id":1,"name":"a \\"b\\"","parent":0},{"id":2,"na',
        '{"name":"step","ts":"noon","ph":7,"args":[1]}\n{}\n',
        '{"traceEvents":[{"ph":"X","name":"a","ts":1,"dur":-1,"pid":"p","tid":[1],"args":3}]}',
    ],
    ids=["param", "execution-trace", "jsonl", "kineto"],
)
def test_sparse_and_odd_events_are_exported(source, text):
    for rank in 2, 10:
        (source / f"rank{rank}.json").write_text(text)
    assert_exports_are_whole(Cat(source))


@pytest.mark.slow
def test_every_shared_trace_is_exported():
    if not SHARED_TRACES.exists():
        pytest.skip("the shared traces are absent")
    for folder in (path for path in SHARED_TRACES.glob("*/*") if path.is_dir()):
        for path in folder.iterdir() if folder.name in ("odd", "single") else [folder]:
            assert_exports_are_whole(Cat(path))


def test_ranks_with_different_bases_share_one_exact_time_base(source):
    for rank, base in enumerate([1_790_000_000_000_000_000, 1_700_000_000_000_000_001]):
        event = '{"ph":"X","name":"a","ts":7360761006046.518,"dur":0.001}'
        (source / f"rank-{rank}.json").write_text(
            f'{{"baseTimeNanoseconds":{base},"traceEvents":[{event}]}}'
        )
    times = [(event["start"], event["dur"]) for event in of_kind(timeline(Cat(source)), "X")]
    assert times == [
        (1797360761006046518, Decimal("0.001")),
        (1707360761006046519, Decimal("0.001")),
    ]


def test_flows_keep_their_partners_and_do_not_collide():
    seen = Cat(SLOW)
    flows = defaultdict(list)
    for event in timeline(seen):
        if event["ph"] in "sf":
            flows[event["id"]].append((event["pid"], event["ph"], event["start"]))
    expected = defaultdict(list)
    for rank in range(4):
        for line in seen.events(rank):
            if line["ph"] in "sf":
                expected[rank, line["cat"], line["id"]].append((rank, line["ph"], line["ts"]))
    assert sorted(flows.values()) == sorted(expected.values()) != []
    assert max(flows) < 2**53


def test_threads_of_a_ranks_processes_stay_apart(source):
    write_lines(
        source,
        [{"ph": "X", "name": "a", "ts": 1, "dur": 1, "pid": pid, "tid": 7} for pid in (0, 900, 0)],
    )
    first, second, third = (event["tid"] for event in of_kind(timeline(Cat(source)), "X"))
    assert first == third != second


def test_a_span_still_open_is_shown_to_the_end_of_the_run(source, tracer):
    ranks = [tracer(source, rank, 2, env={"RANKFS_RUN": "a"}) for rank in range(2)]
    outer, inner = ranks[0].define("outer", "step:int"), ranks[0].define("inner")
    ranks[0].begin(outer, 3)
    ranks[0].begin(inner)
    ranks[0].end(inner)
    ranks[0].kill()
    ranks[1].events(1)
    ranks[1].close()
    seen = Cat(source)
    begin, inner_begin, inner_end = (line["ts"] for line in seen.events(0))
    assert [(e["name"], e["start"], e["end"], e["args"]) for e in of_kind(timeline(seen), "X")] == [
        ("inner", inner_begin, inner_end, {}),
        ("outer", begin, seen.events(1)[-1]["ts"], {"step": 3, "unfinished": True}),
    ]


def test_a_rotated_trace_is_exported_from_both_its_files(source, tracer):
    rank = tracer(source, env={"RANKFS_MAX_SIZE": "64K"})
    span = rank.define("all")
    rank.begin(span)
    for _ in range(30):
        rank.events(1000)
        rank.sync()
    rank.end(span)
    rank.close()
    seen = Cat(source)
    events = timeline(seen)
    first = json.loads(seen.bytes("rank0.jsonl.1").split(b"\n")[0])
    assert [event["args"]["n"] for event in of_kind(events, "i")] == list(
        range(first["args"]["n"], 30000)
    )
    assert [(e["start"], e["args"]) for e in of_kind(events, "X")] == [
        (first["ts"], {"start_expired": True})
    ]


def arrows(seen):
    """The calls at the two ends of each."""
    events = timeline(seen)

    def call_at(end):
        (call,) = (
            e
            for e in of_kind(events, "X")
            if (e["pid"], e["tid"]) == (end["pid"], end["tid"])
            and e["start"] < end["start"] < e["end"]
        )
        return call

    receives = {end["id"]: call_at(end) for end in of_kind(events, "f")}
    pairs = [(call_at(end), receives.pop(end["id"])) for end in of_kind(events, "s")]
    assert not receives
    return pairs


def size_received(call):
    return call["args"].get("bytes") or int(call["args"]["requests"].split(":")[-1])


@each_mpi
def test_arrows_lead_from_each_send_to_its_own_receive(mpi, source):
    mpi.run(source, 2, "arrows")
    pairs = arrows(Cat(source))
    assert [(send["name"], call["name"], size_received(call)) for send, call in pairs] == [
        ("MPI_Send", "MPI_Wait", 1),
        ("MPI_Send", "MPI_Waitall", 2),
        ("MPI_Send", "MPI_Recv", 3),
        ("MPI_Isend", "MPI_Recv", 4),
        ("MPI_Send", "MPI_Recv", 5),
        ("MPI_Send", "MPI_Mrecv", 6),
        ("MPI_Sendrecv", "MPI_Sendrecv", 7),
        ("MPI_Start", "MPI_Wait", 9),
        ("MPI_Start", "MPI_Wait", 9),
        ("MPI_Sendrecv", "MPI_Sendrecv", 8),
    ]


@each_mpi
@pytest.mark.parametrize(
    "scenario, known",
    [
        ("overtaken_wildcard", {1}),
        ("overtaken_probe", {1, 2, 3}),
        ("cancelled_receive", set()),
        ("cancelled_send", {1}),
        ("truncated", {1}),
        ("threads", {1}),
    ],
)
def test_no_arrow_joins_the_ends_of_two_messages(mpi, source, scenario, known):
    mpi.run(source, 2, "reordered", scenario)
    sizes = [(send["args"]["bytes"], size_received(call)) for send, call in arrows(Cat(source))]
    assert [sent for sent, _ in sizes] == [received for _, received in sizes]
    assert known <= {sent for sent, _ in sizes}


@each_mpi
def test_messages_after_a_time_at_level_0_have_no_arrows(mpi, source, mount, tmp_path):
    view = mount(source)
    with mpi.start(source, 2, "reordered", "untraced", options=["-l", "0"], cwd=tmp_path) as job:
        wait_for(lambda: job.output().count("sent") == 2)
        view.write("control/trace_level", 1)
        wait_for(lambda: view.text("control/applied").split()[0] == "2/2")
        (tmp_path / "go").touch()
        assert job.wait().returncode == 0
    assert [event["name"] for event in view.events(1)].count("MPI_Recv") == 8
    assert arrows(Cat(source)) == []


def test_parsec_intervals_never_share_a_track_while_they_overlap(source):
    rng = random.Random(5)
    threads, expected = [[], [], []], []
    for number in range(300):
        start = rng.randrange(100_000)
        expected.append((number, start, start + rng.randrange(1, 5000)))
        rng.choice(threads).append(Event(2, start, number))
        rng.choice(threads).append(Event(3, expected[-1][2], number))
    threads = [sorted(thread, key=lambda event: event.time) for thread in threads]
    (source / "job-0.prof").write_bytes(write_profile([("N/A", "", 0), ("task", "", 0)], threads))

    spans = of_kind(timeline(Cat(source)), "X")
    assert (
        sorted((span["args"]["event_id"], span["start"], span["end"]) for span in spans) == expected
    )
    spans.sort(key=lambda span: (span["tid"], span["start"]))
    assert all(a["tid"] != b["tid"] or a["end"] <= b["start"] for a, b in zip(spans, spans[1:]))


def test_a_kineto_file_comes_back_as_it_was():
    original = parse(gzip.decompress((SLOW / "rank-2.json.gz").read_bytes()))
    assert parse(Cat(SLOW).bytes("export/kineto/rank-2.json")) == original


def test_a_cut_and_invalid_kineto_file_comes_back_valid(source):
    text = gzip.decompress((SLOW / "rank-2.json.gz").read_bytes()).decode()
    original = parse(text.replace("ProfilerStep#1", 'step \\"one\\"'))
    (source / "trace.json").write_text(text.replace("ProfilerStep#1", 'step "one"')[:100_000])
    seen = Cat(source)
    count = seen.ranks()[2]["events"]
    del original["traceName"]
    assert 200 < count < len(original["traceEvents"])
    assert parse(seen.bytes("export/kineto/rank-2.json")) == original | {
        "traceEvents": original["traceEvents"][:count]
    }


def test_a_mount_gives_true_sizes_and_the_same_bytes_at_any_offset(source, mount, tmp_path):
    rng = random.Random(6)
    for rank in range(2):
        events = [
            {"ph": rng.choice("BEi"), "name": "x" * rng.randrange(300), "ts": n, "tid": n % 3}
            for n in range(20_000)
        ]
        write_lines(source, events, rank)
    seen = mount(source, "nolocks", "exports")
    assert seen.list("export/kineto") == ["rank-0.json", "rank-1.json"]
    for path in "export/timeline.json", "export/kineto/rank-1.json":
        whole = Cat(source).bytes(path)
        assert int(run("stat", "-c%s", seen.path / path).stdout) == len(whole) > 3 << 20
        for offset in [len(whole) - 10, *rng.sample(range(len(whole)), 5)]:
            part = run(
                "dd",
                f"if={seen.path / path}",
                "iflag=skip_bytes",
                f"skip={offset}",
                "bs=9000",
                "count=1",
                text=False,
            )
            assert part.stdout == whole[offset : offset + 9000]
        run("cp", seen.path / path, tmp_path / "copy")
        assert (tmp_path / "copy").read_bytes() == whole
        os.unlink(tmp_path / "copy")


def test_a_live_jobs_timeline_is_always_whole(source, mount, tracer):
    rank = tracer(source)
    seen = mount(source, "nolocks", "exports")
    rank.flood(2, 0.001)
    wait_for(lambda: "rank-0.json" in seen.list("export/kineto"))
    first = wait_for(lambda: of_kind(timeline(seen), "i"))
    wait_for(lambda: len(of_kind(timeline(seen), "i")) > len(first))
    rank.stop()
    rank.close()
    wait_for(lambda: len(of_kind(timeline(seen), "i")) == sum(map(rank.returned, range(2))))


ODD_VALUES = [
    None,
    True,
    0,
    1,
    -1,
    2**63 - 1,
    -(2**63),
    1e300,
    "",
    "E",
    "\x1b\\",
    [],
    [[7]],
    {},
]
ODD_VALUES += ["nccl:coalesced", "nccl:recv 0<-99999999999", "gloo:barrier", ["1", "a\n"]]


@pytest.mark.parametrize("folder, key", [("subgroup", "entries"), ("slow_pair", "traceEvents")])
def test_values_of_any_kind_give_valid_exports_and_a_diagnosis(source, folder, key):
    rng = random.Random(7)
    for _ in range(10):
        for path in sorted((FIXTURES / "gloo" / folder).iterdir()):
            data = path.read_bytes()
            trace = json.loads(gzip.decompress(data) if path.suffix else data)
            for event in rng.choices(trace[key][1:], k=len(trace[key])):
                event[rng.choice(list(event))] = rng.choice(ODD_VALUES)
            (source / path.stem).write_text(json.dumps(trace))
        seen = Cat(source)
        assert {event["pid"] for event in timeline(seen)} == {0, 1, 2, 3}
        assert parse(seen.bytes("export/kineto/rank-1.json"))["distributedInfo"]["rank"] == 1
        assert seen.json("diagnosis.json")["summary"].isprintable()
