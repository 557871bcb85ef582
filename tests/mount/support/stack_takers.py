"""Builds the programs in tests/programs/stacks, brings them to rest, and takes their stacks."""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

from harness import PROGRAMS, ROOT, Cat, compiled, line_matching, run, wait_for

SOURCES = ROOT / "tests/programs/stacks"
COMPILERS = {".c": "gcc", ".cpp": "g++", ".F90": "gfortran"}

# An ordinary user's perf events see no thread while it is inside the kernel.
AS_ORDINARY = ["setpriv", "--bounding-set=-perfmon,-sys_admin"] if os.geteuid() == 0 else []
WRAPPERS = {"perf": [], "user-perf": AS_ORDINARY, "no-perf": [PROGRAMS / "without_perf"]}

GDB_SCRIPT = """
import json
found = {}
for thread in gdb.selected_inferior().threads():
    thread.switch()
    frames, frame = found.setdefault(thread.ptid[1], []), gdb.newest_frame()
    while frame:
        place = frame.find_sal()
        if place.symtab and frame.type() != gdb.TAILCALL_FRAME:
            frames.append([frame.name(), place.symtab.filename.split("/")[-1], place.line])
        frame = frame.older()
print("FOUND", json.dumps(found))
"""


def build(name, *flags, compiler=None):
    source = SOURCES / name
    return compiled(compiler or COMPILERS[source.suffix], source, *flags)


def line_of(source, mark):
    """The number of the line that ends in the comment `mark`."""
    return line_matching(SOURCES / source, rf"(/\*|//|#|!) {re.escape(mark)}( \*/)?$")


def site_of(source, mark):
    return f"{Path(source).name}:{line_of(source, mark)}"


def thread_states(pid):
    stats = [path.read_text(errors="replace") for path in Path(f"/proc/{pid}/task").glob("*/stat")]
    return {stat.rpartition(") ")[2][0] for stat in stats}


def bring_to_rest(spawn, folder, *command, states="S", **options):
    """Starts a program in `folder`, and waits until it is ready with its threads in `states`."""
    process = spawn(*command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options)
    assert process.stdout.readline() == b"ready\n"
    wait_for(lambda: not states or thread_states(process.pid) == set(states))
    return process


def take(folder, pid, count=1, wrapper=()):
    """A view of a run whose rank 0 has the stacks of process `pid`."""
    source = tempfile.mkdtemp(dir=folder)
    run(*wrapper, PROGRAMS / "take_stacks", source, pid, count, timeout=240)
    return Cat(source)


def threads_of(view):
    (group,) = view.json("stacks.json")["groups"]
    return group["threads"]


def user_frames(thread):
    frames = [frame for frame in thread["frames"] if frame["owner"] == "user"]
    return [(frame["function"], frame["line"]) for frame in frames]


def gdb_frames(pid):
    """For each thread id, the function, file and line of its frames that have a line."""
    command = ["gdb", "-nx", "-batch", "-iex", "set debug-file-directory /nonexistent", "-p", pid]
    output = run(*command, "-ex", f"python exec({GDB_SCRIPT!r})", env={"DEBUGINFOD_URLS": ""})
    found = json.loads(output.stdout.partition("FOUND ")[2].splitlines()[0])
    return {int(tid): frames for tid, frames in found.items()}
