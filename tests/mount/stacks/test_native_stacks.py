"""Stacks of C, C++ and Fortran, and what their threads are doing."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import PROGRAMS, Cat, run, wait_for
from stack_takers import (
    bring_to_rest,
    build,
    gdb_frames,
    line_of,
    take,
    thread_states,
    threads_of,
    user_frames,
)

each_level = pytest.mark.parametrize("level", ["-O0", "-O2"])


@pytest.fixture
def rest(spawn, tmp_path):
    """rest(case) gives the process of waits.c."""

    def start(*arguments, flags=("-g", "-O2"), **options):
        return bring_to_rest(spawn, tmp_path, build("waits.c", *flags), *arguments, **options)

    return start


def whole_stack(case):
    return [(f"in_{case}", line_of("waits.c", case)), ("main", line_of("waits.c", "main"))]


@each_level
@pytest.mark.parametrize(
    "case, doing",
    [
        ("open", r'open\("input.fifo"\)'),
        ("read", r'read\("/.*/input.fifo"\)'),
        ("input", r"read\(standard input\)"),
        ("redirected", r'read\(standard input, "/.*/input.fifo"\)'),
        ("poll", r'p?poll\("/.*/input.fifo"\)'),
        ("flock", r'flock\("/.*/locked"\)'),
        ("mutex", r"futex\(mutex table, held by thread {holder}\)"),
        ("join", r"futex\(the end of thread {holder}\)"),
        ("child", r'wait4\(child \d+, "(sleep|waits)"\)'),
        ("sleep", r"nanosleep\(\)"),
    ],
)
def test_a_blocked_thread_gives_its_lines_and_what_it_waits_for(rest, tmp_path, case, doing, level):
    process = rest(case, flags=["-g", level])
    for _ in range(2):  # a look must not change what the next one finds
        main, *others = threads_of(take(tmp_path, process.pid))
        assert (main["state"], main["cut"], main["tid"]) == ("blocked", None, process.pid)
        assert re.fullmatch(doing.format(holder=others and others[0]["tid"]), main["doing"])
        assert user_frames(main) == whole_stack(case)


@each_level
def test_a_running_thread_gives_its_line(rest, tmp_path, level):
    (main,) = threads_of(take(tmp_path, rest("spin", flags=["-g", level], states="R").pid))
    assert (main["state"], main["doing"], main["cut"]) == ("running", None, None)
    (function, line), caller = user_frames(main)
    assert function == "in_spin" and caller == whole_stack("spin")[1]
    assert line_of("waits.c", "spin") - line in (0, 1)


@each_level
def test_a_stack_leads_through_a_signal_handler(rest, tmp_path, level):
    (main,) = threads_of(take(tmp_path, rest("handler", flags=["-g", level]).pid))
    lines = [line_of("waits.c", mark) for mark in ("handler", "raise", "main")]
    assert user_frames(main) == list(zip(["handle", "in_handler", "main"], lines))


@pytest.mark.parametrize(
    "flags",
    [
        ["-g", "-O2", "-no-pie"],
        ["-g", "-O2", "-static"],
        ["-gdwarf-4", "-gz", "-O2", "-Wl,--build-id=none"],
        ["-g", "-O2", "-fno-asynchronous-unwind-tables"],
    ],
    ids=" ".join,
)
def test_other_ways_of_building_give_the_same_lines(rest, tmp_path, flags):
    (main,) = threads_of(take(tmp_path, rest("read", flags=flags).pid))
    assert [frame for frame in user_frames(main) if frame[1]] == whole_stack("read")


def test_without_debug_information_a_frame_has_its_function_and_offset(rest, tmp_path):
    view = take(tmp_path, rest("read", flags=["-O2"]).pid)
    (frame,) = [each for each in threads_of(view)[0]["frames"] if each["function"] == "in_read"]
    assert (frame["file"], frame["line"], frame["object"]) == (None, None, "waits")
    assert f"    in_read in waits+{frame['offset']}\n" in view.text("stacks")
    call = hex(int(frame["offset"], 16) - 1)
    assert run("addr2line", "-fe", build("waits.c", "-O2"), call).stdout.startswith("in_read\n")


def bare(function):
    """A function's own name. gdb and the demangler spell scopes and templates differently."""
    while (shorter := re.sub(r"<[^<>]*>|\([^()]*\)|\{[^{}]*\}", "", function)) != function:
        function = shorter
    return function.split("::")[-1].removesuffix(" const").strip()


@pytest.mark.parametrize(
    "name, compiler, level",
    [
        ("objects.cpp", "g++", "-O2"),
        ("modules.F90", "gfortran", "-O2"),
        pytest.param("objects.cpp", "g++", "-O0", marks=pytest.mark.slow),
        pytest.param("objects.cpp", "clang++", "-O0", marks=pytest.mark.slow),
        pytest.param("objects.cpp", "clang++", "-O2", marks=pytest.mark.slow),
        pytest.param("modules.F90", "gfortran", "-O0", marks=pytest.mark.slow),
    ],
)
def test_stacks_agree_with_gdb(spawn, tmp_path, name, compiler, level):
    process = bring_to_rest(spawn, tmp_path, build(name, "-g", level, compiler=compiler))
    ours = {
        thread["tid"]: [
            (bare(frame["function"]), frame["file"], frame["line"])
            for frame in thread["frames"]
            if frame["line"] and (frame["owner"], frame["function"]) != ("system", "main")
        ]
        for thread in threads_of(take(tmp_path, process.pid))
    }
    theirs = {
        tid: [
            (bare(function), file, line)
            for function, file, line in frames
            if (file, function) != ("modules.F90", "main") and not file.endswith((".c", ".S"))
        ]
        for tid, frames in gdb_frames(process.pid).items()
    }
    assert ours == theirs and all(ours.values())


def test_cxx_frames_are_demangled_and_the_library_s_inlined_ones_are_not_the_user_s(spawn, tmp_path):
    view = take(tmp_path, bring_to_rest(spawn, tmp_path, build("objects.cpp", "-g", "-O2")).pid)
    main, refiner, waiter = threads_of(view)
    assert user_frames(main) == [("main", line_of("objects.cpp", "main"))]
    assert user_frames(waiter) == [("mesh::await_work", line_of("objects.cpp", "await"))]
    assert user_frames(refiner)[:2] == [
        ("mesh::Grid<double>::touch", line_of("objects.cpp", "touch")),
        ("mesh::Grid<double>::refine", line_of("objects.cpp", "refine")),
    ]
    assert refiner["doing"] == f"futex(mutex mesh::cells, held by thread {main['tid']})"
    assert re.search(r"::touch at objects.cpp:\d+ \(inlined\)\n", view.text("stacks"))


def test_endless_recursion_meets_the_depth_limit(rest, tmp_path):
    view = take(tmp_path, rest("recursion").pid)
    (main,) = threads_of(view)
    assert len(main["frames"]) == 256 and "256" in main["cut"]
    line = line_of("waits.c", "descend")
    assert re.search(rf"descend at waits.c:{line} \(25\d times\)\n", view.text("stacks"))


def test_a_corrupt_stack_is_short_and_says_so(rest, tmp_path):
    for seed in range(12):
        process = rest("corruption", seed)
        (main,) = threads_of(take(tmp_path, process.pid))
        process.kill()
        assert user_frames(main)[0] == ("in_corruption", line_of("waits.c", "corruption"))
        assert main["cut"] and len(main["frames"]) <= 256


def rest_in_read(spawn, folder, *command):
    """For frames.c, whose threads may also sleep for a moment on their way to their last call."""
    process = bring_to_rest(spawn, folder, *command)

    def calls():
        threads = Path(f"/proc/{process.pid}/task").iterdir()
        return [(each / "syscall").read_text().split()[0] for each in threads]

    wait_for(lambda: "running" not in (found := calls()) and len(set(found[1:])) == 1)
    return process


def switches(pid):
    return re.findall(r"ctxt_switches:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())


@each_level
@pytest.mark.parametrize("case, states", [("read", "S"), ("write", "S"), ("vfork", "D")])
def test_a_sleeping_thread_gives_all_its_frames_and_is_not_woken(rest, tmp_path, case, states, level):
    process = rest(case, flags=["-g", level], states=states)
    before = switches(process.pid)
    (main,) = threads_of(take(tmp_path, process.pid, 5))
    assert main["state"] == "blocked" and main["doing"].startswith((case, "clone"))
    assert (user_frames(main), main["cut"]) == (whole_stack(case), None)
    assert switches(process.pid) == before


@pytest.mark.parametrize(
    "compiler, flags",
    [
        ("gcc", "-O0"),
        ("gcc", "-O2"),
        ("gcc", "-O2 -fno-omit-frame-pointer -fstack-clash-protection -fcf-protection"),
        pytest.param("gcc", "-O0 -static", marks=pytest.mark.slow),
        pytest.param("clang", "-O0", marks=pytest.mark.slow),
        pytest.param("clang", "-O2 -fno-omit-frame-pointer", marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize("seed", [1, 2], ids=["by-name", "by-pointer"])
def test_frame_pointers_are_found_among_the_remains_of_earlier_calls(
    spawn, tmp_path, compiler, flags, seed
):
    """gdb, which stops the threads and so has their registers, gives the right answers.

    Only past a frame of no fixed size may a stack be cut, and it is never wrong.
    """
    program = build("frames.c", "-g", *flags.split(), compiler=compiler)
    process = rest_in_read(spawn, tmp_path, program, seed)
    ours = {each["tid"]: each for each in threads_of(take(tmp_path, process.pid))}
    theirs = gdb_frames(process.pid)
    for tid, frames in theirs.items():
        wanted = [(function, line) for function, file, line in frames if file == "frames.c"]
        found = [frame for frame in user_frames(ours[tid]) if frame[1]]
        if ours[tid]["cut"]:
            assert found == wanted[: len(found)] and found[-1][0] in ("growing", "aligned")
        else:
            assert found == wanted
    assert len(theirs) == 201 and sum(bool(each["cut"]) for each in ours.values()) < 40


def test_a_stopped_process_stays_stopped(rest, tmp_path):
    process = rest("sleep", flags=["-g", "-O0"])
    process.send_signal(signal.SIGSTOP)
    wait_for(lambda: thread_states(process.pid) == {"T"})
    (main,) = threads_of(take(tmp_path, process.pid))
    assert main["state"] == "stopped" and user_frames(main) == whole_stack("sleep")
    wait_for(lambda: thread_states(process.pid) == {"T"})
    process.send_signal(signal.SIGCONT)
    wait_for(lambda: thread_states(process.pid) == {"S"})


@pytest.mark.parametrize("case, states", [("read", "S"), ("spin", "R")])
def test_a_thread_under_a_debugger_gives_its_frames(rest, spawn, tmp_path, case, states):
    process = rest(case, states=states)
    debugger = spawn("gdb", "-nx", "-batch", "-p", process.pid, "-ex", "continue")
    wait_for(lambda: f"TracerPid:\t{debugger.pid}\n" in Path(f"/proc/{process.pid}/status").read_text())
    wait_for(lambda: thread_states(process.pid) == {states})
    (main,) = threads_of(take(tmp_path, process.pid))
    assert [function for function, _ in user_frames(main)] == [f"in_{case}", "main"]


def test_a_running_thread_that_nothing_can_sample_has_a_reason(rest, tmp_path):
    process = rest("spin", states="R")
    (main,) = threads_of(take(tmp_path, process.pid, wrapper=[PROGRAMS / "without_perf"]))
    assert main["frames"] == [] and "perf events are forbidden" in main["cut"]


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_a_process_that_may_not_be_read_has_a_reason(rest, tmp_path):
    powerless = ["setpriv", "--bounding-set=-sys_ptrace", "--inh-caps=-sys_ptrace"]
    found = take(tmp_path, rest("read").pid, wrapper=powerless).json("stacks.json")
    assert found["groups"] == [] and found["without"][0]["ranks"] == [0]
    assert "ptrace is forbidden" in found["without"][0]["why"]


def test_a_process_that_has_ended_has_a_reason(rest, tmp_path):
    process = rest("read")
    process.kill()
    wait_for(lambda: thread_states(process.pid) == {"Z"})
    text = take(tmp_path, process.pid).text("stacks")
    assert text == "no stacks of rank 0: the process had ended\n"


def test_a_capture_that_meets_the_end_of_its_process_does_not_hide_the_one_before(spawn, tmp_path):
    program = build("frames.c", "-g", "-O0")
    for attempt in range(3):
        process, source = rest_in_read(spawn, tmp_path, program, 1), tmp_path / f"source{attempt}"
        source.mkdir()
        command = ["stdbuf", "-oL", PROGRAMS / "take_stacks", source, process.pid, 20]
        taker = spawn(*command, stdout=subprocess.PIPE, env={"ASAN_OPTIONS": "verify_asan_link_order=0"})
        taker.stdout.readline()
        process.kill()
        taker.communicate(timeout=60)
        threads = threads_of(Cat(source))
        assert len(threads) == 201 and all(map(user_frames, threads))


def test_stacks_need_no_system_call_that_an_old_kernel_lacks(rest, tmp_path):
    process = rest("read", flags=["-g", "-O0"])
    (main,) = threads_of(take(tmp_path, process.pid, wrapper=[PROGRAMS / "old_kernel"]))
    assert user_frames(main) == whole_stack("read")


def test_odd_names_stay_text(spawn, tmp_path):
    odd = 'a") \x1b[2J\n\udcff'
    program = shutil.copy(build("waits.c", "-O2"), tmp_path / 'so"lver \x1b]0;')
    view = take(tmp_path, bring_to_rest(spawn, tmp_path, program, "open", odd, odd).pid)
    (main,) = threads_of(view)
    seen = odd.replace("\udcff", "\ufffd")
    assert (main["name"], main["doing"]) == (seen, f'open("{seen}")')
    assert ("in_open", Path(program).name) in [(f["function"], f["object"]) for f in main["frames"]]
    lines = view.text("stacks").splitlines()
    assert len(lines) == 5 and all(line.isprintable() for line in lines)
