"""hotspots and its folded stacks agree with the times that programs measure of themselves."""

import collections
import re
from pathlib import Path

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


def assert_within_a_tenth(rows, output, sites):
    found = collections.Counter()
    for place in rows:
        found[place["site"]] += place["seconds"]
    ratios = {name: round(found[sites[name]] / seconds, 3) for name, seconds in own_timings(output).items()}
    print("hotspots against the program's own times:", ratios)
    assert ratios == pytest.approx(dict.fromkeys(sites, 1), abs=0.1)


def table(view, name):
    header, *rows = (line for line in view.text(name).splitlines() if not line.startswith("#"))
    return [dict(zip(header.split(), row.split(maxsplit=len(header.split()) - 1))) for row in rows]


def test_native_code_threads_and_sleep_get_their_time(source, mount):
    output = MPICH.run(source, 1, "loads", 2, 4, flags=FLAGS).stdout
    view = mount(source, "nolocks", "exports")
    assert_within_a_tenth(places(view), output, NATIVE)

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
    # A sample may fall on the jump that leads into a call.
    assert sum(int(count) for stack, count in stacks if "MPI_Barrier" in stack) < large / 20


def test_python_lines_get_their_time(source):
    output = OPEN_MPI.run(source, 1, "python_loads", 2, 3).stdout
    assert_within_a_tenth(places(Cat(source)), output, PYTHON)
    assert places(Cat(source))[0]["function"] == "large"
    stacks = Cat(source).text("export/hotspots.folded")
    assert re.search(rf"^<module> \(python_loads.py:\d+\);large \({PYTHON['large']}\)", stacks, re.M)


@pytest.mark.slow
@pytest.mark.parametrize("mpi, program, sites", [(MPICH, "loads", NATIVE), (OPEN_MPI, "python_loads", PYTHON)])
def test_loads_that_last_only_a_sample_or_two_get_their_time(source, mpi, program, sites):
    """By chance alone, one run's smallest load is out by 7%. The sum of four shows any bias."""
    rows, output = [], ""
    for _ in range(4):
        output += mpi.run(source, 1, program, 250, 10, flags=FLAGS, env={"OMP_WAIT_POLICY": "passive"}).stdout
        rows += places(Cat(source))
        (rank,) = Cat(source).json("resources.json")["ranks"]
        if rank["ready"] > rank["running"] / 2:
            pytest.skip("other work crowds this machine, and a wait for a processor goes to the next line")
    assert_within_a_tenth(rows, output, sites)


@each_mpi
def test_code_without_lines_gives_functions_while_it_runs_and_after_a_kill(mpi, source):
    view = Cat(source)

    def functions():
        return {place["function"] for place in places(view) if not place["site"]}

    with mpi.start(source, 1, "loads", 1000, 100, flags=[*FLAGS, "-g0"]):
        wait_for(lambda: {"large", "small", "asleep"} <= functions())
    assert {"large", "small", "asleep"} <= functions()
    assert {call["function"] for call in view.json("profile.json")["calls"]} == {"main"}


def test_a_stripped_library_s_thread_is_given_by_its_offset(source, tmp_path):
    library = tmp_path / "lib/libloads.so"
    library.parent.mkdir()
    run("mpicc.mpich", *FLAGS, "-s", "-shared", "-fPIC", "-Dmain=solve", SOURCES / "loads.c", "-o", library)
    (tmp_path / "main.c").write_text("int solve(int, char **);\nint main(int n, char **words) { return !!solve(n, words); }")
    run("cc", "-g", "main.c", library, "-o", "main", cwd=tmp_path)
    MPICH.run(source, 1, tmp_path / "main", 1, 4)
    first = next(place for place in places(Cat(source)) if place["who"] == "threads")
    assert re.fullmatch(r"libloads\.so\+0x\w+", first["function"])


FEEDER = """
import subprocess, time
from mpi4py import MPI
sink = subprocess.Popen("cat", stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, bufsize=0)
for _ in range(75):
    sink.stdin.write(b"x")
    time.sleep(0.02)
"""


def test_a_child_that_waits_for_its_input_has_no_row(source, tmp_path):
    (tmp_path / "feeder.py").write_text(FEEDER)
    OPEN_MPI.run(source, 1, Path("/usr/bin/python3"), tmp_path / "feeder.py")
    found = places(Cat(source))
    assert found[0]["site"] == "feeder.py:7"
    assert not [place for place in found if place["doing"] == "read(standard input)"]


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
    finding = Cat(source).json("diagnosis.json")["findings"][0]
    assert (finding["function"], finding["ranks"]) == ("refine", [100])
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
