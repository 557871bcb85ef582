"""The diagnosis of PyTorch jobs: real gloo traces, and NCCL's as its source code writes them."""

import gzip
import json
import os
import pickle
import random
import shutil

import pytest
from harness import FIXTURES, SHARED_TRACES, Cat

GLOO = FIXTURES / "gloo"


def verdict(source):
    found = Cat(source).json("diagnosis.json")
    return found["verdict"], found["cause"], found["suspects"]


@pytest.mark.parametrize(
    "folder, expected",
    [
        ("skip-json", ("waiting", "missing-collective", [1])),
        ("skip-pickle", ("waiting", "missing-collective", [1])),
        ("timeout", ("waiting", "missing-collective", [1])),
        ("subgroup", ("waiting", "missing-collective", [3])),
        ("mismatch", ("deadlock", "collective-mismatch", [0, 1, 2, 3])),
        ("healthy", ("ok", None, [])),
        ("slow", ("straggler", None, [2])),
        ("slow_pair", ("straggler", None, [3])),
    ],
)
def test_real_gloo_jobs(folder, expected):
    assert verdict(GLOO / folder) == expected


def test_the_waits_name_the_users_own_line():
    seen = Cat(GLOO / "skip-pickle")
    wait = {"call": "gloo:all_reduce", "on": [1], "site": "train.py:23"}
    assert seen.json("diagnosis.json")["waits"] == [{"rank": rank} | wait for rank in (0, 2, 3)]
    assert "ranks 0 and 2-3 wait for rank 1 in gloo:all_reduce at train.py:23" in seen.text(
        "diagnosis"
    )


def test_a_mismatch_names_its_smallest_side_first():
    assert Cat(GLOO / "mismatch").text("diagnosis").splitlines()[:3] == [
        "deadlock: ranks disagree on collective 3 of the default group",
        "rank 2 issued barrier",
        "ranks 0-1 and 3 issued all_reduce of 8 Float",
    ]


@pytest.mark.parametrize("folder", ["skip-json", "skip-pickle"])
@pytest.mark.parametrize("lost, suspects", [(1, [1]), (3, [1, 3])])
@pytest.mark.parametrize("is_cut", [False, True])
def test_a_rank_with_no_whole_dump_is_a_suspect(source, folder, lost, suspects, is_cut):
    shutil.copytree(GLOO / folder, source, dirs_exist_ok=True)
    path = source / f"comm_lib_trace_rank_{lost}"
    path.write_bytes(path.read_bytes()[:2000]) if is_cut else path.unlink()
    assert verdict(source) == ("waiting", "missing-collective", suspects)


def test_dumps_without_entries_are_judged_by_their_counters(source):
    for path in (GLOO / "skip-json").iterdir():
        (source / path.name).write_text(json.dumps(json.loads(path.read_text()) | {"entries": []}))
    assert verdict(source) == ("waiting", "missing-collective", [1])


class Job:
    """Records calls as ProcessGroupNCCL does. Group "0" holds every rank."""

    def __init__(self, size, **groups):
        self.groups = {"0": list(range(size)), **groups}
        self.entries = [[] for _ in range(size)]
        self.counts = {}
        self.call("all_reduce", range(size))

    def record(self, rank, group, name, state, is_p2p, sizes=(), dtype="Float"):
        self.entries[rank].append(
            {
                "record_id": len(self.entries[rank]),
                "pg_id": [key for key, ranks in self.groups.items() if rank in ranks].index(group),
                "process_group": (group, "undefined"),
                "collective_seq_id": self.counts.get((rank, group, False), 0),
                "p2p_seq_id": self.counts.get((rank, group, True), 0),
                "profiling_name": f"nccl:{name}",
                "input_sizes": [list(sizes)],
                "input_dtypes": [dtype],
                "state": state,
                "retired": state == "completed",
                "is_p2p": is_p2p,
            }
        )

    def count(self, *key):
        self.counts[key] = self.counts.get(key, 0) + 1

    def call(self, name, ranks, state="completed", group="0", sizes=(4,), dtype="Float"):
        is_p2p = name.startswith(("send", "recv"))
        for rank in ranks:
            self.count(rank, group, is_p2p)
            self.record(rank, group, name, state, is_p2p, sizes, dtype)

    def batch(self, names, rank, state="completed"):
        self.count(rank, "0", True)
        for name in names:
            self.record(rank, "0", name, "scheduled", True)
        self.record(rank, "0", "coalesced", state, True)

    def counters(self, rank):
        """By a group's place among the rank's. They go by its last message or collective."""
        found = {}
        for entry in self.entries[rank]:
            number = entry["p2p_seq_id" if entry["is_p2p"] else "collective_seq_id"]
            own = found.setdefault(str(entry["pg_id"]), {"last_completed_collective": -1})
            own["last_enqueued_collective"] = number
            if entry["retired"]:
                own["last_completed_collective"] = number
        return found

    def verdict(self, source, ring=2000, lost=(), names={}, only_active=False):
        """`names` gives groups other names than their keys."""
        for rank, entries in enumerate(self.entries):
            for entry in entries:
                key, description = entry["process_group"]
                entry["process_group"] = names.get(key, key), description
            config = {
                names.get(key, key): {"name": names.get(key, key), "ranks": str(ranks)}
                for key, ranks in self.groups.items()
                if rank in ranks
            }
            dump = {"version": "2.10", "pg_config": config, "entries": entries[-ring:]}
            if only_active:
                dump["entries"] = [entry for entry in entries if not entry["retired"]]
                dump["pg_status"] = self.counters(rank)
            if rank not in lost:
                (source / f"nccl_trace_rank_{rank}").write_bytes(pickle.dumps(dump, 2))
        return verdict(source)


@pytest.mark.parametrize("ring", [2000, 3])
def test_blame_passes_through_groups_to_the_rank_that_waits_for_nobody(source, ring):
    job = Job(6, a=[0, 1, 2], b=[3, 4, 5], c=[2, 5])
    for _ in range(9):
        job.call("all_gather", [3, 4, 5], group="b")
    job.call("all_reduce", [0, 1], "scheduled", "a")
    job.call("broadcast", [2], "scheduled", "c")
    job.call("all_gather", [3, 5], "scheduled", "b")
    assert job.verdict(source, ring) == ("waiting", "missing-collective", [4])


def test_groups_entered_in_different_orders_are_a_cycle(source):
    job = Job(4, a=[0, 1], b=[0, 1])
    job.call("all_reduce", [0], "scheduled", "a")
    job.call("all_reduce", [1], "scheduled", "b")
    job.call("all_reduce", [2, 3], "scheduled")
    assert job.verdict(source) == ("deadlock", "cycle", [0, 1])


def test_a_cycle_is_found_though_another_awaited_rank_is_idle(source):
    job = Job(3, a=[0, 1, 2], b=[0, 1])
    job.call("all_reduce", [0], "scheduled", "a")
    job.call("all_reduce", [1], "scheduled", "b")
    assert job.verdict(source) == ("deadlock", "cycle", [0, 1])


def test_groups_that_share_a_name_are_told_apart_by_their_members(source):
    job = Job(4, a=[0, 1], b=[2, 3])
    job.call("all_reduce", [0, 1], group="a")
    job.call("broadcast", [2], "scheduled", "b")
    assert job.verdict(source, names={"a": "tp", "b": "tp"}) == ("waiting", "missing-collective", [3])


@pytest.mark.parametrize("odd", [{"name": "broadcast"}, {"sizes": (5,)}, {"dtype": "Half"}])
@pytest.mark.parametrize("rank", [1, 3])
def test_another_operation_size_or_type_is_a_mismatch(source, odd, rank):
    job = Job(5, a=[1, 2, 3])
    job.call("all_reduce", {1, 2, 3} - {rank}, "started", "a")
    job.call(**{"name": "all_reduce", "ranks": [rank], "state": "started", "group": "a"} | odd)
    job.call("all_reduce", range(5), "scheduled")
    assert job.verdict(source) == ("deadlock", "collective-mismatch", [1, 2, 3])
    assert f"\nrank {rank} issued" in Cat(source).text("diagnosis")


def test_a_mismatch_that_the_job_got_past_is_told_but_is_no_deadlock(source):
    job = Job(2)
    job.call("broadcast", [0], dtype="Int")
    job.call("broadcast", [1])
    job.call("all_reduce", [0, 1])
    assert job.verdict(source) == ("unknown", None, [])
    assert "disagreed on collective 2" in Cat(source).text("diagnosis")


@pytest.mark.parametrize(
    "name, cause", [("send 0->1", "missing-receive"), ("recv 0<-1", "missing-send")]
)
def test_a_message_waits_for_its_peer_within_the_group(source, name, cause):
    job = Job(4, pipe=[1, 3])
    job.call(name, [1], "scheduled", "pipe")
    assert job.verdict(source) == ("waiting", cause, [3])


def test_two_receives_that_face_each_other_are_a_cycle(source):
    job = Job(3)
    job.call("recv 0<-2", [0], "scheduled")
    job.call("recv 2<-0", [2], "scheduled")
    assert job.verdict(source) == ("deadlock", "cycle", [0, 2])


@pytest.mark.parametrize("ring", range(1, 6))
def test_batched_messages_end_with_their_batch(source, ring):
    job = Job(3)
    for _ in range(2):
        job.batch(["send 0->1", "recv 0<-1"], 0)
        job.batch(["send 1->0", "recv 1<-0"], 1)
    job.call("all_reduce", range(3))
    assert job.verdict(source, ring) == ("ok", None, [])
    job.batch(["send 0->1", "recv 0<-2"], 0, "scheduled")
    job.batch(["recv 1<-0"], 1, "scheduled")
    assert job.verdict(source, ring + 2) == ("waiting", "missing-send", [2])


def test_a_ring_that_has_lost_a_groups_collectives_accuses_nobody(source):
    job = Job(3)
    for _ in range(5):
        job.call("send 0->1", [0])
        job.call("recv 1<-0", [1])
    assert job.verdict(source, ring=2) == ("ok", None, [])
    job.entries[2][0]["state"] = "scheduled"  # as gloo leaves it
    assert job.verdict(source, ring=2) == ("ok", None, [])


def test_a_collective_that_timed_out_is_still_waited_in(source):
    job = Job(3)
    job.call("all_reduce", [0, 2], "started")
    for rank in 0, 2:
        job.entries[rank][-1]["retired"] = True
    assert job.verdict(source) == ("waiting", "missing-collective", [1])


def test_a_first_collective_that_timed_out_is_no_success(source):
    job = Job(3)
    job.entries, job.counts = [[], [], []], {}
    job.call("all_reduce", [0, 2], "started")
    job.call("all_reduce", [0, 2], "scheduled")
    for rank in 0, 2:
        job.entries[rank][0]["retired"] = True
    assert job.verdict(source) == ("waiting", "missing-collective", [1])


def test_a_gpu_that_has_not_started_a_collective_is_waited_for(source):
    job = Job(3)
    job.call("all_reduce", [0, 1], "started")
    job.call("all_reduce", [2], "scheduled")
    assert job.verdict(source) == ("waiting", None, [2])


def test_a_collective_that_all_have_issued_blames_only_a_lost_rank(source):
    job = Job(3)
    job.call("all_reduce", range(3), "scheduled")
    assert job.verdict(source, lost=[2]) == ("waiting", "missing-collective", [2])
    assert job.verdict(source) == ("unknown", None, [])


def pairs_job():
    """Two pairs, whose groups have the numbers for names that PyTorch gives."""
    job = Job(4, **{"1": [0, 1], "2": [2, 3]})
    job.call("all_gather", [0, 1], group="1")
    job.call("all_gather", [2, 3], group="2")
    return job


@pytest.mark.parametrize("only_active", [False, True])
@pytest.mark.parametrize("has_issued_the_next", [False, True])
def test_a_gpu_that_has_not_finished_what_its_peers_have_is_behind(source, only_active, has_issued_the_next):
    job = pairs_job()
    job.call("all_gather", [2], group="2")
    job.call("all_gather", [3], "scheduled", "2")
    job.call("all_reduce", range(3 + has_issued_the_next), "scheduled")
    job.call("all_gather", [0], "scheduled", "1")  # rank 1 has queued less, and is innocent
    assert job.verdict(source, only_active=only_active) == ("waiting", None, [3])
    assert Cat(source).text("diagnosis").splitlines()[:2] == [
        "waiting: the GPU of rank 3 is behind, and may have failed",
        "rank 3 has not finished nccl:all_gather, collective 2 of group 2, which rank 2 has",
    ]


def test_a_collective_that_a_timeout_ended_on_one_rank_leaves_no_other_behind(source):
    job = Job(3)
    job.call("all_reduce", [0])
    job.call("all_reduce", [1, 2], "scheduled")
    times = {"time_created_ns": START, "time_discovered_completed_ns": START + 601 * 10**9}
    job.entries[0][-1] |= times | {"timeout_ms": 600_000}
    assert job.verdict(source) == ("unknown", None, [])
    assert "which all ranks have issued" in Cat(source).text("diagnosis")


def test_a_broadcast_that_its_root_has_finished_leaves_nobody_behind(source):
    job = Job(3)
    job.call("broadcast", [0])
    job.call("broadcast", [1, 2], "scheduled")
    assert job.verdict(source) == ("unknown", None, [])


def test_an_idle_gpu_shows_that_the_processor_is_behind(source):
    job = pairs_job()
    for _ in range(7):
        job.call("send 0->3", [0])
        job.call("recv 3<-0", [3])
    job.call("all_gather", [2], "scheduled", "2")
    job.call("all_reduce", [0, 1], "scheduled")
    assert job.verdict(source, only_active=True) == ("waiting", "missing-collective", [3])
    text = Cat(source).text("diagnosis")
    assert text.splitlines()[0].endswith("its processor is behind")
    assert "collective 7" not in text  # which is how many messages it has received


def test_a_job_that_ends_in_a_batch_with_no_recorded_end_is_not_ok(source):
    for path in (FIXTURES / "verdicts/made-up-nccl2-healthy").iterdir():
        dump = json.loads(path.read_text())
        (source / path.name).write_text(json.dumps(dump | {"entries": dump["entries"][:-1]}))
    assert verdict(source) == ("unknown", None, [])
    assert "batched send or recv" in Cat(source).text("diagnosis")


@pytest.mark.parametrize(
    "folder, suspects, phrases",
    [
        ("gpu_error_1st", [12, 14], ["GPUs of ranks 12 and 14", "collective 42806 of group 42"]),
        ("lock_gil_1st", [9, 14], ["ranks 9 and 14", "processors are behind", "nccl:all_to_all"]),
    ],
)
def test_real_nccl_jobs_are_explained_in_three_lines(folder, suspects, phrases):
    if not SHARED_TRACES.exists():
        pytest.skip("the shared traces are absent")
    assert verdict(SHARED_TRACES / "nvidia" / folder)[::2] == ("waiting", suspects)
    lines = Cat(SHARED_TRACES / "nvidia" / folder).text("diagnosis").splitlines()
    assert all(phrase in "".join(lines[:3]) for phrase in phrases) and len(lines) <= 6, lines


def test_a_large_job_is_told_in_a_few_lines(source):
    job = Job(512, **{f"tp{n}": list(range(n * 8, n * 8 + 8)) for n in range(64)})
    job.call("all_gather", set(range(296, 304)) - {300}, "scheduled", "tp37")
    job.call("all_reduce", set(range(512)) - set(range(296, 304)), "scheduled")
    assert job.verdict(source) == ("waiting", "missing-collective", [300])
    assert len(Cat(source).text("diagnosis").splitlines()) == 4


START = 1_700_000_000 * 10**9


def write_steps(source, backend, reached, step=0.1, copied=False, ring=2000, delay=0.01):
    """Dumps of a job that ends an all-reduce each `step` seconds. Rank N is dumped `delay` seconds
    after it has come to reached[N], where 7.5 is within the eighth."""
    for rank, place in enumerate(reached):
        entries = []
        for number in range(1, int(place + 0.5) + 1):
            created, ended = START + int(number * step * 1e9), number <= place
            entries.append(
                {
                    "record_id": number - 1,
                    "process_group": ("0", "default_pg"),
                    "collective_seq_id": number,
                    "profiling_name": f"{backend}:all_reduce",
                    "time_created_ns": created,
                    "timeout_ms": 600_000,
                    "retired": ended,
                    "state": "scheduled",
                }
            )
            if ended and backend == "nccl":
                ending = created + int(step * 0.9e9)
                entries[-1] |= {"state": "completed", "time_discovered_completed_ns": ending}
        path = source / f"trace_rank_{rank}"
        path.write_bytes(pickle.dumps({"version": "2.10", "entries": entries[-ring:]}, 2))
        if not copied:
            os.utime(path, ns=(created + int(delay * 1e9),) * 2)


@pytest.mark.parametrize("backend", ["gloo", "nccl"])
@pytest.mark.parametrize("step", [0.1, 3])
@pytest.mark.parametrize("copied", [False, True])
@pytest.mark.parametrize(
    "reached, ring",
    [([20.5, 10, 20.5], 2000), ([20, 10, 20], 2000), ([20.5, 9.5, 20], 2000), ([200.5, 9.5], 5)],
)
def test_dumps_of_different_moments_blame_nobody(source, backend, step, copied, reached, ring):
    write_steps(source, backend, reached, step, copied, ring)
    assert verdict(source) == ("unknown", None, [])
    assert "different moments" in Cat(source).text("diagnosis")


@pytest.mark.parametrize("backend", ["gloo", "nccl"])
def test_a_wait_that_had_only_just_begun_blames_nobody(source, backend):
    write_steps(source, backend, [10.5, 10, 10.5])
    assert verdict(source) == ("unknown", None, [])
    write_steps(source, backend, [10.5, 10, 10.5], delay=5)
    assert verdict(source) == ("waiting", "missing-collective", [1])


@pytest.mark.parametrize("reached", [[11, 10, 11], [14, 10, 14]])
def test_gloo_gave_up_only_if_its_timeout_had_passed(source, reached):
    write_steps(source, "gloo", reached, delay=5)
    assert verdict(source) == ("unknown", None, [])
    write_steps(source, "gloo", reached, delay=601)
    assert verdict(source) == ("waiting", "missing-collective", [1])


def write_gpu_traces(source, groups, slow, labelled, first_steps=(0, 0, 0, 0)):
    """Four ranks, on clocks an hour apart. The launch is slow on rank 0, which must not count."""
    rng = random.Random(4)
    events = [[] for _ in range(4)]
    now = 0
    for step in range(12):
        for number, group in enumerate(groups):
            arrivals = {rank: now + rng.randrange(2000) + 50_000 * (rank == slow) for rank in group}
            end = max(arrivals.values()) + 3000
            for rank in (rank for rank in group if step >= first_steps[rank]):
                span = {"ph": "X", "pid": 0, "tid": 7, "ts": arrivals[rank] + rank * 3_600_000_000}
                args = (
                    {"Collective name": "allreduce", "Process Group Name": str(number)}
                    if labelled
                    else {}
                )
                kernel = {
                    "cat": "kernel",
                    "name": "ncclDevKernel_AllReduce_Sum_f32_RING_LL",
                    "args": args,
                }
                launch = {
                    "cat": "user_annotation",
                    "name": "nccl:all_reduce",
                    "dur": 10 if rank else 90_000,
                }
                events[rank] += [span | launch, span | kernel | {"dur": end - arrivals[rank]}]
        now += rng.randrange(60_000, 90_000)
    for rank in range(4):
        rng.shuffle(events[rank])
        trace = {
            "distributedInfo": {"backend": "nccl", "rank": rank, "world_size": 4},
            "traceEvents": events[rank],
        }
        (source / f"rank-{rank}.json").write_text(json.dumps(trace))


@pytest.mark.parametrize("slow", [1, None])
@pytest.mark.parametrize("groups, labelled", [([range(4)], False), ([[0, 1], [2, 3]], True)])
@pytest.mark.parametrize("first_steps", [(0, 0, 0, 0), (0, 3, 1, 0)])
def test_the_nccl_straggler_has_the_shortest_kernels(source, groups, labelled, slow, first_steps):
    write_gpu_traces(source, groups, slow, labelled, first_steps)
    assert verdict(source) == (("straggler", None, [slow]) if slow else ("ok", None, []))


def test_buckets_that_wait_side_by_side_cost_their_time_once(source):
    for rank, delay in enumerate([0, 100_000]):
        span = {"ph": "X", "name": "gloo:all_reduce", "dur": 101_000 - delay}
        events = [span | {"tid": n % 2, "ts": n // 2 * 200_000 + n % 2 + delay} for n in range(8)]
        (source / f"rank-{rank}.json").write_text(json.dumps({"traceEvents": events}))
    assert verdict(source) == ("straggler", None, [1])
    assert "about 400 ms" in Cat(source).text("diagnosis")


def test_a_job_is_not_ok_while_a_rank_has_no_trace(source):
    shutil.copytree(GLOO / "slow", source, dirs_exist_ok=True)
    (source / "rank-2.json.gz").unlink()
    assert verdict(source) == ("unknown", None, [])
    assert "rank 2 has no trace" in Cat(source).text("diagnosis")


def test_a_cut_trace_does_not_hide_the_straggler(source):
    shutil.copytree(GLOO / "slow", source, dirs_exist_ok=True)
    path = source / "rank-0.json.gz"
    path.write_bytes(gzip.compress(gzip.decompress(path.read_bytes())[:1500]))
    assert verdict(source) == ("straggler", None, [2])


@pytest.mark.parametrize(
    "trace",
    [
        {
            "schema": "1.1.1-chakra.0.0.4",
            "nodes": [{"id": 2, "name": "gloo:all_reduce", "ctrl_deps": 1}],
        },
        {
            "traceEvents": [
                {"ph": "X", "name": "nccl:all_reduce", "ts": n, "dur": 1} for n in range(9)
            ]
        },
    ],
)
def test_what_cannot_tell_says_what_to_collect(source, trace):
    for rank in range(2):
        (source / f"rank-{rank}.json").write_text(json.dumps(trace))
    assert verdict(source) == ("unknown", None, [])
    assert "Flight Recorder" in Cat(source).text("diagnosis")


@pytest.mark.parametrize("folder", ["param/dlrm_kineto", "pytorch/kineto-cycles"])
def test_real_balanced_jobs_are_ok(folder):
    if not SHARED_TRACES.exists():
        pytest.skip("the shared traces are absent")
    assert verdict(SHARED_TRACES / folder) == ("ok", None, [])
