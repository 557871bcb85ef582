"""The profile and the traffic of other tools' files, against sums made here from the same files."""

import json
import math
import pickle
from collections import Counter, defaultdict

import pytest
from foreign import SAMPLES, contents, execution_trace, kineto, parse, span, write
from harness import FIXTURES, SHARED_TRACES, Cat
from parsec_profiles import Event, read_profile, write_profile

ELEMENT_BYTES = {"float": 4, "Float": 4, "long int": 8, "int": 4, "Long": 8, "Int": 4}


def existing(folder):
    if not folder.exists():
        pytest.skip(f"{folder} is not there")
    return folder


def calls(view):
    """{name: (count, bytes, nanoseconds)}, for a run with one site a name."""
    rows = view.json("profile.json")["calls"]
    assert len({row["name"] for row in rows}) == len(rows)
    return {row["name"]: (row["count"], row["bytes"], nanoseconds(row["seconds"])) for row in rows}


def nanoseconds(seconds):
    return None if seconds is None else round(seconds * 1e9)


def rank_times(view):
    rows = view.json("profile.json")["ranks"]
    return {row["rank"]: (nanoseconds(row["seconds"]), nanoseconds(row["waiting"])) for row in rows}


def traffic(view):
    return view.text("traffic.csv").splitlines()[1:]


def covered(events):
    """The nanoseconds in which at least one of the events was under way."""
    edges = sorted([(e["ts"], 1) for e in events] + [(e["ts"] + e["dur"], -1) for e in events])
    total = depth = last = 0
    for time, step in edges:
        total += (time - last) * (depth > 0)
        depth, last = depth + step, time
    return int(total * 1000)


@pytest.mark.parametrize(
    "folder",
    [
        FIXTURES / "gloo/slow",
        SAMPLES / "cycles",
        SHARED_TRACES / "verdicts/gloo-two-cycles",
        SHARED_TRACES / "param/dlrm_kineto",
    ],
    ids=lambda folder: folder.name,
)
def test_a_kineto_profile_has_the_sums_of_its_spans(folder):
    spans = defaultdict(list)
    for path in existing(folder).glob("*.json*"):
        document = parse(contents(path))
        events = [event for event in document["traceEvents"] if event["ph"] == "X"]
        spans[document["distributedInfo"]["rank"]] += events

    counts, times, sizes, expected_ranks = Counter(), defaultdict(Counter), Counter(), {}
    for rank, events in spans.items():
        waits = [e for e in events if e["name"].startswith(("gloo:", "ncclKernel"))]
        expected_ranks[rank] = covered([e for e in events if e["cat"] == "Trace"]), covered(waits)
        for event in (e for e in events if e["cat"] != "Trace"):
            name, args = event["name"], event["args"]
            name = "ProfilerStep" if name.startswith("ProfilerStep#") else name
            name = name.split("(")[0] if name.startswith("ncclKernel") else name
            counts[name] += 1
            times[name][rank] += int(event["dur"] * 1000)
            if name.startswith(("gloo:", "nccl:")) and "Input Dims" in args:
                for shape, kind in zip(args["Input Dims"], args["Input type"]):
                    sizes[name] += math.prod(shape) * ELEMENT_BYTES[kind]
            elif event["cat"] == "gpu_memcpy":
                sizes[name] += args["bytes"]

    view = Cat(folder)
    assert rank_times(view) == expected_ranks
    assert calls(view) == {n: (counts[n], sizes.get(n), times[n].total()) for n in counts}
    for row in view.json("profile.json")["calls"]:
        by_rank = times[row["name"]]
        assert by_rank[row["min"]["rank"]] == min(by_rank.values())
        assert nanoseconds(row["max"]["seconds"]) == max(by_rank.values())


def test_the_slow_rank_of_a_real_job_waits_least():
    first_line = Cat(FIXTURES / "gloo/slow").text("profile").splitlines()[0]
    assert "4 ranks ran for" in first_line and "rank 2 least" in first_line


def test_nccl_kernels_wait_and_sends_go_to_world_ranks(source):
    def send(group):
        facts = {"Collective name": "send", "Dst Rank": 1, "Process Group Description": group}
        args = {**facts, "In msg nelems": 10, "dtype": "BFloat16"}
        return span(0, name="record_param_comms", cat="cpu_op", args=args)

    kernel = {**send("default_pg"), "name": "ncclDevKernel_SendRecv(ncclDevComm*)", "cat": "kernel"}
    events = [send("default_pg"), send("default_pg"), send("mesh_pp")]
    events += [{**kernel, "ts": ts, "dur": 10} for ts in (100, 105, 200)]
    events += [span(0, name="nccl:send 0->1", cat=c) for c in ("cpu_op", "gpu_user_annotation")]
    view = Cat(write(source, {"rank0.json": kineto(events)}))
    assert calls(view) == {
        "ncclDevKernel_SendRecv": (3, 60, 30_000),
        "record_param_comms": (3, 60, 6000),
        "nccl:send": (1, None, 2000),
    }
    assert rank_times(view) == {0: (209_000, 25_000)}
    assert traffic(view) == ["0,1,2,40", "0,other,1,20"]


def test_an_end_closes_its_own_threads_innermost_span(source):
    marks = [("B", "a", 1, 0), ("B", "b", 1, 1), ("B", "c", 2, 2), ("E", "", 1, 4), ("E", "", 1, 9)]
    marks += [("E", "", 3, 10)]
    events = [{"ph": ph, "name": name, "tid": tid, "ts": ts} for ph, name, tid, ts in marks]
    view = Cat(write(source, {"rank0.json": kineto(events)}))
    assert calls(view) == {"a": (1, None, 9000), "b": (1, None, 3000), "c": (1, None, 0)}
    assert rank_times(view) == {0: (10_000, None)}


def test_flight_recorder_dumps_give_counts_and_bytes_at_the_users_lines():
    folder, counts, sizes = FIXTURES / "gloo/skip-pickle", Counter(), Counter()
    for path in folder.iterdir():
        for entry in pickle.loads(path.read_bytes())["entries"]:
            frame = next(f for f in entry["frames"] if "site-packages" not in f["filename"])
            key = entry["profiling_name"], f"{frame['filename'].split('/')[-1]}:{frame['line']}"
            counts[key] += 1
            for shape, kind in zip(entry["input_sizes"], entry["input_dtypes"]):
                sizes[key] += math.prod(shape) * ELEMENT_BYTES[kind]
    rows = Cat(folder).json("profile.json")["calls"]
    found = {(row["name"], row["site"]): (row["count"], row["bytes"], row["seconds"]) for row in rows}
    assert found == {key: (counts[key], sizes[key], None) for key in counts} and len(found) > 1


def test_an_nccl_dump_gives_times_and_traffic(source):
    entry = {"profiling_name": "nccl:send 2->3", "process_group": ["0", "default_pg"]}
    entry |= {"input_sizes": [[4, 8]], "input_dtypes": ["Half"], "duration_ms": 1.5}
    view = Cat(write(source, {"trace_rank_2": json.dumps({"entries": [entry] * 2})}))
    assert calls(view) == {"nccl:send": (2, 128, 3_000_000)} and traffic(view) == ["2,3,2,128"]


def test_a_parsec_profile_has_the_sums_of_its_intervals():
    counts, times, sizes, sent = Counter(), Counter(), Counter(), defaultdict(list)
    for path in (FIXTURES / "parsec").glob("stencil-*"):
        for line in read_profile(contents(path)):
            name, begins = line["name"], line["ph"] == "B"
            counts[name] += begins
            times[name] += -line["ts"] if begins else line["ts"]
            if begins and name.startswith("MPI_DATA_PLD"):
                sizes[name] += line["args"]["msg_size"]
            if begins and name == "MPI_DATA_PLD_SND":
                sent[line["rank"], line["args"]["dst"]].append(line["args"]["msg_size"])
    view = Cat(FIXTURES / "parsec", "run=parsec-stencil")
    assert calls(view) == {name: (counts[name], sizes.get(name), times[name]) for name in counts}
    assert traffic(view) == [f"{a},{b},{len(each)},{sum(each)}" for (a, b), each in sorted(sent.items())]


def test_a_parsec_interval_may_end_on_an_earlier_thread(source):
    threads = [[Event(1, 70, id=5), Event(0, 80, id=6)], [Event(0, 20, id=5), Event(1, 83, id=6)]]
    view = Cat(write(source, {"p-0.prof": write_profile([("task", "", 0)], threads)}))
    assert calls(view) == {"task": (2, None, 53)}


def test_formats_with_no_times_give_counts(source):
    view = Cat(write(source, {f"rank{rank}.json": execution_trace() for rank in range(3)}))
    assert calls(view) == {"node0": (3, None, None), "node1": (3, None, None)}
    assert rank_times(view) == dict.fromkeys(range(3), (None, None))
    assert view.text("profile").startswith("# 3 ranks, with no times in the trace\n")


def test_param_steps_give_bytes_and_traffic(source):
    steps = [{"comms": "isend", "dst_rank": 4, "in_msg_size": 3, "dtype": "float64"}]
    view = Cat(write(source, {"rank1.json": json.dumps(steps * 2 + [{"compute": "gemm"}])}))
    assert calls(view) == {"isend": (2, 48, None), "gemm": (1, None, None)}
    assert traffic(view) == ["1,4,2,48"]


def test_names_past_the_limit_are_summed_as_other(source):
    lines = "".join(f'{{"name":"n{number}"}}\n' for number in [*range(65_546), 0])
    found = calls(Cat(write(source, {"rank0.jsonl": lines})))
    assert (len(found), found["other"][0], found["n0"][0]) == (65_537, 10, 2)


def test_a_rank_with_no_events_is_left_out(source):
    files = {"rank0.json": kineto(rank=0, size=3), "rank1.json": kineto(0, rank=1)}
    assert Cat(write(source, files)).json("profile.json")["ranks_left_out"] == 2
