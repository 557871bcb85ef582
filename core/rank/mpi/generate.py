#!/usr/bin/env python3
"""Turns calls.table into C.

    generate.py entries TABLE OUTPUT     the symbols that the preloaded library exports
    generate.py wrappers TABLE OUTPUT    the wrappers that are compiled against each MPI
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

MOST_PARAMETERS = 14  # as in entry.h

MODES = {
    "b": "CALL_BLOCKING",
    "l": "CALL_LOCAL",
    "n": "CALL_NONBLOCKING",
    "N": "CALL_PERSISTENT",
    "t": "CALL_POLLING",
    "s": "silent",
}

# How a parameter's name ends gives its type, and its type in a large-count call. Others are int.
TYPES_BY_ENDING = {
    "count": ("int", "MPI_Count"),
    "disp_unit": ("int", "MPI_Aint"),
    "type": ("MPI_Datatype", "MPI_Datatype"),
    "comm": ("MPI_Comm", "MPI_Comm"),
    "group": ("MPI_Group", "MPI_Group"),
    "info": ("MPI_Info", "MPI_Info"),
    "op": ("MPI_Op", "MPI_Op"),
    "win": ("MPI_Win", "MPI_Win"),
    "file": ("MPI_File", "MPI_File"),
    "offset": ("MPI_Offset", "MPI_Offset"),
}

# How trace level 2 shows a value of each type. Others are shown in hexadecimal.
KINDS = {
    "int": "PARAMETER_NUMBER",
    "MPI_Count": "PARAMETER_NUMBER",
    "MPI_Aint": "PARAMETER_NUMBER",
    "MPI_Offset": "PARAMETER_NUMBER",
    "MPI_Datatype": "PARAMETER_DATATYPE",
    "MPI_Op": "PARAMETER_OP",
}


@dataclass(frozen=True)
class Call:
    """One function of MPI."""

    name: str
    mode: str
    words: tuple[str, ...]  # its parameters as the table spells them
    before: str
    after: str
    version: int  # of MPI that first has it, times ten
    file: bool
    quick: bool
    unfollowed: bool
    own_time: bool
    last: str
    large: bool = False

    @property
    def symbol(self) -> str:
        return f"MPI_{self.name}_c" if self.large else f"MPI_{self.name}"

    @property
    def names(self) -> list[str]:
        return [name for _, name in self.parameters]

    @property
    def parameters(self) -> list[tuple[str, str]]:
        """Each parameter's C type and name."""
        return [parse_parameter(word, self.large) for word in self.words]


def parse_parameter(word: str, large: bool) -> tuple[str, str]:
    if word[0] in "*$":
        return "void *", word[1:]
    name, _, explicit = word.partition(":")
    implied = (types[large] for end, types in TYPES_BY_ENDING.items() if name.endswith(end))
    return explicit or next(implied, "int"), name


def expand_row(row: list[str], before: str, after: str, last: str) -> Iterator[Call]:
    """Gives every form of one row."""
    name, forms, *words = row
    (mode,) = (letter for letter in forms if letter in MODES)
    version = 41 if "41" in forms else 40 if "4" in forms else 30
    if mode in "nN":
        words.append("*request")
    base = Call(
        name,
        mode,
        tuple(words),
        before,
        after,
        version,
        file="f" in forms,
        quick="q" in forms,
        unfollowed="u" in forms,
        own_time="o" in forms,
        last=last,
    )
    inputs = tuple(word for word in words if word != "*status")

    calls = [base]
    if "i" in forms:
        immediate = name.replace("File_", "File_i") if base.file else "I" + name.lower()
        calls.append(replace(base, name=immediate, mode="n", words=(*inputs, "*request")))
    if "p" in forms:
        persistent = replace(
            base, name=f"{name}_init", mode="N", quick=False, words=(*inputs, "*request")
        )
        if "tag" not in inputs:  # Persistent collectives came later, and take hints.
            persistent = replace(persistent, words=(*inputs, "info", "*request"), version=40)
        calls.append(persistent)
    yield from calls
    if "c" in forms:
        yield from (
            replace(call, large=True, quick=False, version=max(version, 40)) for call in calls
        )


def read_table(path: Path) -> Iterator[Call]:
    before = after = last = ""
    for line in path.read_text(encoding="utf-8").splitlines():
        first, _, rest = line.partition(" ")
        if first == "before":
            before, after, last = rest.strip(), "", ""
        elif first == "after":
            after = rest.strip()
        elif first == "last":
            last = rest.strip()
        elif first and first != "#":
            yield from expand_row(line.split(), before, after, last)


def fortran_symbols(call: Call) -> list[str]:
    """What gfortran programs call: mpif.h and `use mpi`, then the two kinds of `use mpi_f08`."""
    endings = ["_f08_large_", "_f08ts_large_"] if call.large else ["_", "_f08_", "_f08ts_"]
    return [f"mpi_{call.name.lower()}{ending}" for ending in endings]


def write_entry(symbol: str, first_target: str, count: int) -> str:
    assert count <= MOST_PARAMETERS, symbol
    arguments = [f"a{number}" for number in range(count)]
    parameters = ", ".join(f"word {argument}" for argument in arguments) or "void"
    profiling = str(symbol.startswith("P")).lower()
    return f"ENTRY({symbol}, {first_target}, {profiling}, ({parameters}), ({', '.join(arguments)}))"


def write_entries(calls: list[Call]) -> Iterator[str]:
    yield '#include "rank/preload/mpi_entry.h"'
    for call in calls:
        for symbol in (call.symbol, f"P{call.symbol}"):
            yield write_entry(symbol, "entry_bind", len(call.words))
        if call.mode != "s":
            # Fortran adds an error code, and the length of each string.
            count = len(call.words) + 1 + sum(word[0] == "$" for word in call.words)
            for symbol in fortran_symbols(call):
                yield write_entry(symbol, "entry_from_fortran", count)


def write_type(call: Call) -> Iterator[str]:
    waits = str(call.mode in "bt" and not call.own_time).lower()
    yield f"static struct mpi_function function_{call.symbol} = {{"
    yield f'    .type = {{.name = "{call.symbol}", .mode = {MODES[call.mode]}, .waits = {waits}}},'
    yield f"    .file = {str(call.file).lower()},"
    yield "    .parameters = (const struct parameter[]){"
    for c_type, name in call.parameters:
        yield f'        {{"{name}", {KINDS.get(c_type, "PARAMETER_ADDRESS")}}},'
    yield "        {0},"
    yield "    },"
    yield "};"


def write_next(call: Call) -> Iterator[str]:
    # MPI's own declaration checks the table. But a library may have more calls than its header's
    # version says, as Open MPI 5 does, or be newer than the header.
    yield f"#if MPI_LEVEL >= {call.version}"
    yield f"__typeof__(&P{call.symbol}) next = origin_next();"
    yield from ("#else", f"__typeof__(&rankfs_{call.symbol}) next = origin_next();", "#endif")


def write_hooks(call: Call) -> Iterator[str]:
    """The statements that run a call between its hooks."""
    names = call.names
    forward = f"next({', '.join(names)})"
    if call.unfollowed:
        forward = f"poll ? poll->result : {forward}"
    yield from write_next(call)
    if call.mode == "s":
        yield from (f"int result = {forward};", f"{call.after};", "return result;")
        return

    status = "status" if "status" in names and not call.file else "NULL"
    yield f"struct call *call = wrapper_enter(&function_{call.symbol}, FRAME);"
    yield f"if (UNLIKELY(!call)) return {forward};"
    values = "".join(f", (intptr_t){name}" for name in names)
    yield f"if (UNLIKELY(wrapper_is_slow(call))) next = wrapper_prepare(call, next{values});"
    if call.unfollowed and "comm" not in names:
        yield "call_scratch(call)->entry_values = poll ? poll->handles : NULL;"
    if status != "NULL":
        yield "status = wrapper_status(call, status);"
    yield f"{call.before};"
    yield from ("UNFINISHED unfinished = call;", f"int result = {forward};", "unfinished = NULL;")
    yield "call_returned(call);"
    if call.after:
        yield f"{call.after};"
    elif call.mode in "nN":
        yield "wrapper_post(call, result, request);"
    else:
        yield f"wrapper_finish(call, result, {status});"
    yield "call_leave(call);"
    if call.last:
        yield f"{call.last};"
    yield "return result;"


def write_quick_poll(call: Call) -> Iterator[str]:
    """The statements that pass a poll on, and leave the rest to follow_NAME."""
    names = call.names
    arguments = ", ".join(names)
    handles = {"request": "1, request", "source": "0, NULL"}.get(names[0], f"{names[0]}, requests")
    found = "flag" if "flag" in names else "outcount"
    yield "struct quick_poll poll;"
    yield f"if (!quick_poll_begin(&poll, {handles}))"
    yield f"    return follow_{call.name}({arguments}, NULL);"
    yield from write_next(call)
    yield f"{names[-1]} = quick_poll_statuses(&poll, {names[-1]});"
    yield f"if (!quick_poll_end(&poll, next({arguments}), {found})) return MPI_SUCCESS;"
    yield f"return follow_{call.name}({arguments}, &poll);"


def write_function(signature: str, statements: Iterator[str]) -> Iterator[str]:
    yield from (signature, "{", *(f"    {statement}" for statement in statements), "}")


def write_wrappers(calls: list[Call]) -> Iterator[str]:
    yield '#include "rank/mpi/hooks.h"'
    yield "#define FRAME __builtin_frame_address(0)"
    yield "#define MPI_LEVEL (MPI_VERSION * 10 + MPI_SUBVERSION)"
    for call in calls:
        declared = ", ".join(f"{c_type} {name}" for c_type, name in call.parameters) or "void"
        signature = f"int rankfs_{call.symbol}({declared})"
        yield f"\n#if MPI_LEVEL >= {40 if call.large else 30}"
        yield f"EXPORTED {'QUICK ' * call.quick}{signature};"
        if call.mode != "s":
            yield from write_type(call)
        if call.unfollowed:
            follow = f"follow_{call.name}({declared}, const struct quick_poll *poll)"
            yield from write_function(f"static NEVER_INLINE int {follow}", write_hooks(call))
        body = write_quick_poll if call.unfollowed else write_hooks
        yield from write_function(signature, body(call))
        yield "#endif"


def main() -> None:
    what, table, output = sys.argv[1:]
    write = {"entries": write_entries, "wrappers": write_wrappers}[what]
    lines = ["/* Made by generate.py from calls.table. */", *write(list(read_table(Path(table))))]
    Path(output).write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
