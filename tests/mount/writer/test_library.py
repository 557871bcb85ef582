"""librankfs as a program's author meets it."""

import errno
import os
import re
import signal
import time

import pytest
from harness import BUILD, ROOT, Cat, run, wait_for
from host_files import ranks_with, slots
from ticks import read_ticks, whole

LIBRARY = BUILD / "core/rank/librankfs.so"


def test_events_show_their_values_times_and_threads(tracer, source):
    rank = tracer(source, 2, 3, env={"RANKFS_TRACE_LEVEL": "2"})
    step = rank.define("step", "phase:str n:int note:str loss:float")
    start = time.time_ns()
    rank.begin(step, 'é "\\\n', -(2**63), None, 0.1)
    rank.instant(step, "", 2**63 - 1, "second", -1e300)
    rank.end(step)
    assert rank.debug("hello") == 1
    end = time.time_ns()
    rank.events(1, threads=1)
    rank.close()

    *events, other = Cat(source).events(2)
    assert [(each["ph"], each["name"], each.get("args")) for each in events] == [
        ("B", "step", {"phase": 'é "\\\n', "n": -(2**63), "note": "", "loss": 0.1}),
        ("i", "step", {"phase": "", "n": 2**63 - 1, "note": "second", "loss": -1e300}),
        ("E", "step", None),
        ("i", "debug", {"message": "hello"}),
    ]
    assert events[3]["cat"] == "debug"
    assert {each["tid"] for each in events} == {rank.pid} != {other["tid"]}
    assert all(start - 10**6 < each["ts"] < end + 10**6 for each in events)


def test_long_strings_are_cut_and_counted(tracer, source):
    rank = tracer(source)
    kind = rank.define("long", "a:str b:str n:int")
    for n in range(20):
        rank.instant(kind, "a" * 50_000, "b" * (10_000 + n % 2), n)
    rank.close()
    assert [each["args"] for each in Cat(source).events(0)] == [
        {"a": "a" * 50_000, "b": "b" * 10_000, "n": n} for n in range(20)
    ]
    assert Cat(source).ranks()[0]["repaired"] == 10


def test_a_bad_definition_is_named_and_ignored(tracer, source):
    rank = tracer(source)
    assert rank.define("step\x1b", "n:long") == 0
    assert rank.define("wide", " ".join(f"f{n}:int" for n in range(65))) == 0
    first, second = rank.warnings()
    assert "must be int, float or str" in first and "\x1b" not in first
    assert "over 64 fields" in second


def test_an_event_is_seen_and_synced_with_no_further_call(tracer, source):
    rank = tracer(source)
    rank.events(1)
    wait_for(lambda: Cat(source).events(0))
    rank.fault("hang_sync")
    wait_for(lambda: rank.fault("hang_sync") > 0)


def test_the_trace_level_changes_while_a_rank_runs(tracer, source):
    rank = tracer(source, env={"RANKFS_TRACE_LEVEL": "0"})
    for level in 0, 2, 1, 0:
        with (source / "run/control").open("a") as control:
            control.write(f"trace_level {level}\n")
        wait_for(lambda: rank.level() == level)
        rank.events(1)
        assert rank.debug("message") == (level == 2)
    rank.close()
    assert [each["args"] for each in Cat(source).events(0)] == [
        {"thread": 0, "n": 1},
        {"message": "message"},
        {"thread": 0, "n": 2},
    ]


def test_a_stall_is_dumped_once_with_its_requests(tracer, source):
    rank = tracer(source, env={"RANKFS_PROGRESS_TIMEOUT": "0.1", "RANKFS_TRACE_LEVEL": "0"})
    first, second, third = (rank.request(f"get {name}") for name in "abc")
    rank.done(second)
    rank.request("put d")
    rank.update(first, "get a, sent")
    rank.update(second, "no longer there")
    rank.wait_begin("drain")
    wait_for(lambda: Cat(source).states() == ["stalled"])
    rank.wait_end()
    wait_for(lambda: Cat(source).states() == ["running"])
    rank.kill()
    heading, blocked, count, *requests = Cat(source).text("dumps/rank0.txt").strip().splitlines()
    assert f"pid {rank.pid}: no progress for" in heading
    assert blocked.startswith("blocked in drain at ") and "tracer" in blocked
    assert count == "3 pending requests"
    texts = [each.strip().split(" age=")[0] for each in requests]
    assert texts == ["get a, sent", "get c", "put d"]


def test_a_forked_child_neither_writes_nor_keeps_a_dead_rank_alive(tracer, source):
    rank = tracer(source)
    rank.events(10)
    assert rank.fork() == 0
    rank.events(10)
    assert Cat(source).states() == ["running"]
    rank.fork_and_stay()
    rank.kill()
    assert Cat(source).states() == ["dead"]
    assert read_ticks([*Cat(source).command, "rank0.jsonl"]) == {0: whole(20)}


@pytest.mark.parametrize("how, status", [(3, 3), ("pthread_exit", 0), ("abort", -signal.SIGABRT)])
def test_a_program_ends_as_it_would_untraced(how, status, tracer, source):
    rank = tracer(source)
    rank.events(1000)
    assert rank.end_process(how) == status
    assert rank.process.stdout.read() == (b"the last words, in a buffer\n" if status >= 0 else b"")
    assert read_ticks([*Cat(source).command, "rank0.jsonl"]) == {0: whole(1000)}
    assert Cat(source).states() == ["dead"]


@pytest.mark.parametrize("umask", [0o002, 0o077])
def test_files_are_made_under_the_umask(umask, tracer, tmp_path):
    rank = tracer(tmp_path / "new/deep", umask=umask, env={"RANKFS_PROGRESS_TIMEOUT": "0.05"})
    rank.wait_begin("wait")
    wait_for(lambda: ranks_with(tmp_path / "new/deep", "dumps"))
    for path in tmp_path.rglob("*"):
        most = 0o700 if path.name == "run" else 0o777 if path.is_dir() else 0o666
        assert path.stat().st_mode & 0o777 == most & ~umask, path


def test_the_size_cap_keeps_the_newest_events_and_the_dumps(tracer, source):
    rank = tracer(source, env={"RANKFS_MAX_SIZE": "256K", "RANKFS_PROGRESS_TIMEOUT": "0.05"})
    rank.wait_begin("early")
    wait_for(lambda: ranks_with(source, "dumps"))
    rank.wait_end()
    for _ in range(10):
        rank.events(50_000)
        rank.sync()
        assert sum(path.stat().st_size for path in source.glob("run/*.log")) <= 256 << 10
    rank.close()
    view = Cat(source)
    [status] = view.ranks()
    kept = read_ticks([*view.command, "rank0.jsonl.1", "rank0.jsonl"])[0]
    assert kept == (status["expired"], 499_999, status["events"])
    assert status["expired"] + status["events"] == 500_000 and status["events"] > 20_000
    assert "blocked in early" in view.text("dumps/rank0.txt")


def test_a_finished_rank_keeps_only_small_files(tracer, source):
    tracer(source).close()
    files = {path.suffix: path.stat().st_blocks * 512 for path in source.glob("run/*")}
    assert sorted(files) == ["", ".log", ".ranks", ".run"] and max(files.values()) < 32 << 10


def test_endless_stalls_do_not_fill_the_disk(tracer, source):
    rank = tracer(source, env={"RANKFS_MAX_SIZE": "64K", "RANKFS_PROGRESS_TIMEOUT": "0.01"})
    for number in range(60):
        rank.request(f"{number:<1000}")
    dumps = [*Cat(source).command, "dumps/rank0.txt"]
    for stall in range(8):
        rank.wait_begin(f"stall{stall}")
        wait_for(lambda: f"stall{stall}" in run(*dumps, check=False).stdout)
        rank.wait_end()
    assert len(slots(source)[0].contents("dumps")) <= 256 << 10


def test_a_bad_variable_is_named_and_its_default_used(tracer, source):
    names = ["RANKFS_TRACE_LEVEL", "RANKFS_PROGRESS_TIMEOUT", "RANKFS_MAX_SIZE", "RANKFS_SPOOL_DIR"]
    rank = tracer(source, env=dict.fromkeys(names, "much"))
    assert [line.split()[2] for line in rank.warnings()] == [f"{name}=much:" for name in names]
    assert rank.level() == 1
    rank.close()  # or its spool would stay in the machine's own folder


@pytest.mark.parametrize("number, size", [(2, 2), (-2, 4), (0, 0), (0, -2), (0, 2**24 + 1)])
def test_an_impossible_rank_is_refused(number, size, tracer, source):
    rank = tracer()
    assert rank.open(source, number, size) == -errno.EINVAL
    assert len(rank.warnings()) == 1 and not os.listdir(source)


def test_the_library_needs_only_libc_and_exports_only_its_own_names():
    rows = [line.split() for line in run("objdump", "-p", LIBRARY).stdout.splitlines()]
    assert ["SONAME", "librankfs.so.1"] in rows
    needed = {row[1] for row in rows if row[:1] == ["NEEDED"]}
    assert {name for name in needed if "san.so" not in name} == {"libc.so.6"}
    names = run("nm", "-Dj", "--defined-only", LIBRARY).stdout.split()
    assert "rankfs_open@@RANKFS_1" in names
    assert all(name.lower().startswith("rankfs_") for name in names)


def test_pkg_config_gives_the_library():
    env = {"PKG_CONFIG_PATH": str(BUILD / "meson-private")}
    assert run("pkg-config", "--libs", "rankfs", env=env).stdout.split()[-1] == "-lrankfs"


@pytest.mark.parametrize("compiler", ["gcc -xc -std=c99", "g++ -xc++ -std=c++11"])
def test_the_header_compiles_strictly(compiler):
    program = """#include <rankfs.h>
        int main(void) { rankfs_instant(0, 0); RANKFS_DEBUG("none"); return rankfs_close(); }"""
    flags = "-Wall -Wextra -Wconversion -pedantic -Werror -fsyntax-only".split()
    run(*compiler.split(), *flags, "-I", ROOT / "include", "-", input=program)


def test_the_manuals_example_runs_with_and_without_a_trace(tmp_path, source):
    example = re.search("```c\n(.*?)```", (ROOT / "docs/library.md").read_text(), re.DOTALL)[1]
    sanitizers = ["-fsanitize=address"] if "libasan" in run("ldd", LIBRARY).stdout else []
    program = tmp_path / "train"
    flags = ["-I", ROOT / "include", LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}", *sanitizers]
    run("gcc", "-xc", "-", "-xnone", "-o", program, *flags, input=example)
    assert run(program).stderr == run(program, env={"RANKFS_DIR": str(source)}).stderr == ""
    events = Cat(source).events(0)
    assert [each["ph"] for each in events] == ["B", "E"] * 3
    assert events[4]["args"] == {"n": 2, "loss": 0.5, "phase": "train"}
