"""hotspots and its folded stacks agree with the times that programs measure of themselves."""

import collections
import re

import pytest
from harness import BUILD, FIXTURES, Cat, run, site_matching, wait_for
from mpi_jobs import MPICH, OPEN_MPI, SOURCES, each_mpi, site_of

FLAGS = ["-O2", "-fopenmp"]
NATIVE = {name: site_of("loads.c", name) for name in ["large", "small", "parallel", "asleep"]}
PYTHON = {name: site_matching(SOURCES / "python_loads.py", f"# {name}$") for name in ["large", "library", "asleep"]}


def own_timings(output):
    seconds = collections.Counter()
    for name, time in re.findall(r"took (\w+) (\S+)", output):
        seconds[name] += float(time)
    return seconds


def places(view):
    return view.json("hotspots.json")["places"]


def assert_within_a_tenth(view, output, sites):
    found = collections.Counter()
    for place in places(view):
        found[place["site"], place["state"]] += place["seconds"]
    expected = own_timings(output)
    measured = {name: found[site, "blocked" if name == "asleep" else "running"] for name, site in sites.items()}
    assert measured == pytest.approx(dict(expected), rel=0.1), view.text("hotspots")


def table(view, name):
    header, *rows = (line for line in view.text(name).splitlines() if not line.startswith("#"))
    return [dict(zip(header.split(), row.split(maxsplit=len(header.split()) - 1))) for row in rows]


def test_native_code_threads_and_sleep_get_their_time(source, mount):
    output = MPICH.run(source, 1, "loads", 2, 4, flags=FLAGS).stdout
    view = mount(source, "nolocks", "exports")
    assert_within_a_tenth(view, output, NATIVE)

    rows = {place["site"]: place for place in reversed(places(view))}
    assert places(view)[0]["function"] == "large"
    assert rows[NATIVE["asleep"]]["doing"].startswith("nanosleep")
    parallel = rows[NATIVE["parallel"]]
    assert parallel["thread_seconds"] == pytest.approx(2 * parallel["seconds"], rel=0.2)

    profile = view.json("profile.json")
    calls = sum(call["seconds"] for call in profile["calls"] if call["name"] == "MPI_Barrier")
    outside = sum(place["seconds"] for place in places(view))
    assert calls + outside == pytest.approx(profile["ranks"][0]["seconds"], rel=0.1)

    assert [(row["function"], row["share"] != "-") for row in table(view, "hotspots")] == [
        (place["function"] or "-", place["samples"] >= 10) for place in places(view)
    ]
    stacks = [line.rsplit(" ", 1) for line in view.text("export/hotspots.folded").splitlines()]
    large = sum(int(count) for stack, count in stacks if re.search(r"^main \(.*;large \(loads", stack))
    assert large / 1000 == pytest.approx(own_timings(output)["large"], rel=0.1)
    assert any(stack.endswith(";[nanosleep]") and f"({NATIVE['asleep']})" in stack for stack, _ in stacks)
    assert not any("MPI_Barrier" in stack for stack, _ in stacks)


def test_python_lines_get_their_time(source):
    output = OPEN_MPI.run(source, 1, "python_loads", 2, 3).stdout
    assert_within_a_tenth(Cat(source), output, PYTHON)
    assert places(Cat(source))[0]["function"] == "large"
    stacks = Cat(source).text("export/hotspots.folded")
    assert re.search(rf"<module> \(python_loads.py:\d+\);large \({PYTHON['large']}\)", stacks, re.M)


@pytest.mark.slow
@pytest.mark.parametrize("mpi, program, sites", [(MPICH, "loads", NATIVE), (OPEN_MPI, "python_loads", PYTHON)])
def test_loads_that_are_shorter_than_the_time_between_samples_get_their_time(source, mpi, program, sites):
    output = mpi.run(source, 1, program, 1000, 40, flags=FLAGS, env={"OMP_WAIT_POLICY": "passive"}).stdout
    assert_within_a_tenth(Cat(source), output, sites)


@each_mpi
def test_code_without_lines_gives_functions_while_it_runs_and_after_a_kill(mpi, source):
    view = Cat(source)

    def functions():
        return {place["function"] for place in places(view) if not place["site"]}

    with mpi.start(source, 1, "loads", 1000, 100, flags=[*FLAGS, "-g0"]):
        wait_for(lambda: {"large", "small", "asleep"} <= functions())
    assert {"large", "small", "asleep"} <= functions()
    assert {call["function"] for call in view.json("profile.json")["calls"]} == {"main"}


def test_a_rank_that_was_never_at_a_place_is_its_least(source):
    MPICH.run(source, 3, "measured", "timed_sums")
    place = places(Cat(source))[0]
    assert (place["function"], place["state"]) == ("timed_sums", "blocked")
    assert place["max"] == {"rank": 1, "seconds": pytest.approx(0.6, rel=0.3)}
    assert place["min"]["rank"] in (0, 2) and place["min"]["seconds"] < 0.1


def test_a_rank_with_no_samples_gives_the_stretches_between_its_calls(source):
    output = MPICH.run(source, 1, "loads", 5, 0.5, flags=FLAGS).stdout
    for file in source.glob("*/*.samples"):
        file.unlink()
    view, barrier = Cat(source), site_of("loads.c", "barrier")
    assert "the stretches between calls are given of rank 0" in view.text("hotspots")
    first = places(view)[0]
    assert first["doing"] == f"from MPI_Barrier at {barrier} to MPI_Barrier at {barrier}"
    assert (first["site"], first["function"], first["state"]) == (barrier, "main", None)
    seconds = sum(place["seconds"] for place in places(view))
    assert seconds == pytest.approx(sum(own_timings(output).values()), rel=0.1)


def test_a_large_job_is_summed_over_its_hosts(source):
    run(BUILD / "tests/bench/make_job", source, 200, "events=0", "profile", "samples")
    first, *rest = places(Cat(source))
    assert (first["function"], len(rest)) == ("refine", 59)
    assert first["max"] == {"rank": 100, "seconds": 1980}
    assert first["min"] == {"rank": 6, "seconds": 144}
    assert [rank["host"] for rank in Cat(source).json("resources.json")["ranks"]] == [
        f"n{rank // 64}" for rank in range(200)
    ]


@pytest.mark.parametrize(
    "folder, why", [("rankfs-1/source", "earlier release"), ("gloo/slow", "another tool's trace")]
)
def test_a_run_without_samples_says_why(folder, why):
    view = Cat(FIXTURES / folder)
    for name, rows in ("hotspots", "places"), ("resources", "ranks"):
        assert why in view.text(name) and why in view.json(f"{name}.json")["why"]
        assert view.json(f"{name}.json")[rows] == []
    assert view.text("export/hotspots.folded") == ""


def test_trace_level_0_takes_no_samples(source):
    MPICH.run(source, 1, "loads", 1, 0.3, flags=FLAGS, options=["-l", "0"])
    found = Cat(source).json("hotspots.json")
    assert (found["places"], found["samples"]) == ([], 0) and "level" in found["why"]
