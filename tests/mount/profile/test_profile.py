"""The profile and the traffic of programs whose counts, bytes and times are known."""

import collections
import re
import time

import pytest
from foreign import kineto, span, write
from harness import FIXTURES, Cat, site_matching, wait_for
from mpi_jobs import MPICH, OPEN_MPI, SOURCES, each_mpi, site_of

HEADER = "from,to,messages,bytes\n"


def call_at(view, mark):
    found = [call for call in view.json("profile.json")["calls"] if call["site"] == site_of("measured.c", mark)]
    assert len(found) <= 1
    return found[0] if found else None


def own_timings(output):
    return {int(rank): float(time) for rank, time in re.findall(r"waited (\d) (\S+)", output)}


@each_mpi
def test_counts_and_bytes_are_exact_and_times_are_the_programs_own(mpi, source):
    waited = own_timings(mpi.run(source, 3, "measured", "timed_sums").stdout)
    view = Cat(source)
    call, last = call_at(view, "sum"), call_at(view, "last sum")
    assert (call["name"], call["count"], call["bytes"]) == ("MPI_Allreduce", 30, 30 * 128)
    assert (last["name"], last["count"], last["bytes"]) == ("MPI_Allreduce", 3, 3 * 8)
    assert call["seconds"] == pytest.approx(sum(waited.values()), rel=0.05)
    assert call["min"]["rank"] == 1
    assert call["max"]["seconds"] == pytest.approx(waited[call["max"]["rank"]], rel=0.05)

    profile = view.json("profile.json")
    assert [rank["rank"] for rank in profile["ranks"]] == [0, 1, 2]
    for rank in profile["ranks"]:
        assert rank["seconds"] >= max(0.6, rank["waiting"])
    assert profile["ranks"][0]["waiting"] >= waited[0] * 0.95

    summary, header, *rows = view.text("profile").splitlines()
    assert re.fullmatch(r"# 3 ranks ran for .* rank [02] most, .*; rank 1 least, .*", summary)
    table = [dict(zip(header.split(), row.split())) for row in rows]
    assert [(row["call"], int(row["count"])) for row in table] == [
        (call["name"], call["count"]) for call in profile["calls"]
    ]
    assert [row["function"] for row in table] == [call["function"] for call in profile["calls"]]
    assert call["function"] == "timed_sums"
    times = [call["seconds"] for call in profile["calls"]]
    assert times == sorted(times, reverse=True)


@each_mpi
def test_time_spent_polling_is_time_spent_waiting(mpi, source):
    waited = own_timings(mpi.run(source, 2, "measured", "timed_polling").stdout)
    view = Cat(source)
    assert view.json("profile.json")["ranks"][0]["waiting"] == pytest.approx(waited[0], rel=0.05)
    assert call_at(view, "poll")["max"] == {"rank": 0, "seconds": pytest.approx(waited[0], rel=0.05)}


@each_mpi
def test_traffic_has_persistent_and_one_sided_operations_by_world_rank(mpi, source):
    mpi.run(source, 3, "measured", "messages", "one_sided")
    assert Cat(source).text("traffic.csv") == HEADER + "0,1,5,20\n0,2,1,8\n1,2,5,40\n2,0,6,72\n"


def test_traffic_has_partitioned_sends(source):
    MPICH.run(source, 2, "measured", "partitioned")
    assert Cat(source).text("traffic.csv") == HEADER + "1,0,1,32\n"


@pytest.mark.parametrize("options", [["--max-size", "64K"], ["--record", "recent"]])
def test_the_profile_covers_events_that_are_gone(source, options):
    MPICH.run(source, 1, "measured", "many_calls", options=options)
    view = Cat(source)
    assert view.ranks()[0]["events"] < 400_000
    assert call_at(view, "many")["count"] == 200_000


def test_time_is_null_at_level_0(source):
    MPICH.run(source, 2, "measured", "timed_sums", options=["-l", "0"])
    view = Cat(source)
    call = call_at(view, "sum")
    assert (call["count"], call["seconds"], call["min"], call["max"]) == (20, None, None, None)
    assert [rank["waiting"] for rank in view.json("profile.json")["ranks"]] == [None, None]
    assert "the time spent waiting is not known" in view.text("profile")


def test_a_wait_under_way_counts_live_and_after_a_kill(source, mount):
    view = mount(source)
    with MPICH.start(source, 2, "measured", "messages", "hang", cwd=source.parent):
        wait_for(lambda: (call_at(view, "hang") or {"seconds": 0})["seconds"] > 2)
        assert view.text("traffic.csv") == HEADER + "0,1,5,20\n1,0,5,40\n"
    call = call_at(view, "hang")
    assert (call["count"], call["max"]["rank"]) == (1, 0) and call["seconds"] > 2
    ranks = view.json("profile.json")["ranks"]
    assert ranks[0]["waiting"] > 2 > ranks[1]["waiting"]


def test_a_source_with_no_totals_says_so(source):
    for view in Cat(source), Cat(FIXTURES / "rankfs-1/source"):
        assert view.text("profile").startswith("# no rank has a profile\n")
        assert view.json("profile.json")["calls"] == []
        assert view.text("traffic.csv") == HEADER


def test_the_library_s_own_spans_have_rows(tracer, source):
    rank = tracer(source, env={"RANKFS_RECORD": "recent"})
    step, start = rank.define("step"), time.monotonic()
    for _ in range(3):
        rank.begin(step)
        time.sleep(0.05)
        rank.end(step)
    elapsed = time.monotonic() - start
    rank.events(100_000)
    rank.close()
    (row,) = Cat(source).json("profile.json")["calls"]
    assert (row["name"], row["count"]) == ("step", 3) and 0.15 <= row["seconds"] <= elapsed


@pytest.mark.parametrize("lines", [5000, 20000])
def test_the_costliest_site_keeps_its_row_among_many(source, lines):
    OPEN_MPI.run(source, 2, "many_sites", lines)
    calls = Cat(source).json("profile.json")["calls"]
    (barrier,) = (call for call in calls if call["name"] == "MPI_Barrier")
    assert barrier["site"] == site_matching(SOURCES / "many_sites.py", "# costliest")
    sends = [call for call in calls if call["name"] == "MPI_Send"]
    assert sum(call["count"] for call in sends) == 2 * lines
    assert ("other" in {call["site"] for call in sends}) == (lines > 16384)


def shares(view):
    """By call, in tenths of a per cent."""
    _, header, *rows = view.text("profile").splitlines()
    found = collections.Counter()
    for row in (dict(zip(header.split(), row.split())) for row in rows):
        found[row["call"]] += int(re.sub(r"[.%]", "", row["share"]))
    return found


def test_shares_of_a_short_run_are_of_a_time_that_has_its_start_and_end(source):
    MPICH.run(source, 2, "measured", "messages")
    view = Cat(source)
    profile, found = view.json("profile.json"), shares(view)
    seconds = {call["name"]: call["seconds"] for call in profile["calls"]}
    whole = sum(rank["seconds"] for rank in profile["ranks"])
    whole += seconds["MPI_Init_thread"] + seconds["MPI_Finalize"]
    assert found["MPI_Init_thread"] == pytest.approx(1000 * seconds["MPI_Init_thread"] / whole, abs=2)
    assert found.total() <= 1000 and "overlap" not in view.text("profile")


def test_shares_of_threads_that_wait_at_once_sum_to_100(source):
    MPICH.run(source, 2, "measured", "threads_wait_at_once")
    view = Cat(source)
    assert call_at(view, "thread")["count"] == 16
    assert 990 <= shares(view).total() <= 1000
    assert "calls overlap, so shares are of their sum" in view.text("profile")


def test_shares_of_nested_spans_sum_to_100(tracer, source):
    rank = tracer(source)
    types = [rank.define(name) for name in ["epoch", "step", "forward"]]
    for each in types:
        rank.begin(each)
    time.sleep(0.2)  # the time to be shared
    for each in reversed(types):
        rank.end(each)
    rank.close()
    assert 0 < shares(Cat(source)).total() <= 1000


def test_shares_of_another_tool_s_nested_spans_sum_to_100(source):
    spans = [span(0, name="step", dur=600), span(100, name="forward", dur=200)]
    write(source, {"rank0.json": kineto(spans)})
    assert shares(Cat(source)) == {"step": 750, "forward": 250}
