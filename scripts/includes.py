"""Fails if an include points the wrong way between folders, or if modules form a circle."""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

INCLUDE = re.compile(r'^#\s*include "(.+)"', re.MULTILINE)

# A folder may include itself, those listed for it, and whatever they may include. A subfolder
# with no row goes by the row of its parent, so a new runtime under core/rank needs none.
USES: dict[str, list[str]] = {
    "core/base": [],
    "core/json": ["core/base"],
    "core/store": ["core/base"],
    "core/host": ["core/store"],
    "core/protocol": ["core/host"],
    "core/python": ["core/base"],
    "core/symbols/owner": ["core/store"],  # it needs only libc, so a rank can use it
    "core/symbols/own_code": ["core/symbols/owner"],
    "core/rank/guest": ["core/protocol"],
    "core/rank/launch": ["core/rank/guest", "core/symbols/own_code"],
    "core/rank/log": ["core/rank/launch"],
    "core/rank/relay": ["core/rank/log"],
    "core/rank/api": ["core/rank/log"],
    "core/rank/watch": ["core/rank/api"],
    "core/rank/helper": ["core/rank/watch", "core/rank/relay"],
    "core/rank/callsite": ["core/rank/guest", "core/python", "core/symbols/own_code"],
    "core/rank/tracker": ["core/rank/callsite"],
    "core/rank/preload": ["core/rank/watch", "core/python"],
    "core/rank": ["core/rank/tracker", "core/rank/preload", "core/json"],
    "core/formats": ["core/host", "core/json"],
    "core/symbols": ["core/symbols/own_code"],
    "core/inspect": ["core/symbols", "core/python", "core/protocol"],
    "core/sampling": ["core/inspect"],
    "core/stacks": ["core/formats", "core/symbols"],
    "core/torch_events": ["core/formats", "core/symbols"],
    "core/profile": ["core/stacks", "core/torch_events"],
    "core/diagnosis": ["core/profile"],
    "core/export": ["core/diagnosis"],
    "core/views": ["core/export"],
    "core/setup": ["core/views"],
    "core/supervisor": ["core/diagnosis", "core/sampling", "core/rank/preload"],
    "fs": ["core/setup"],
    "core/commands": ["fs"],
}


def folder_of(file: Path) -> str:
    for parent in (file.with_suffix(""), *file.parents):
        if str(parent) in USES:
            return str(parent)
    sys.exit(f"{file}: its folder has no row in {__file__}")


def allowed(folder: str) -> set[str]:
    return {folder}.union(*map(allowed, USES[folder]))


def includes(file: Path) -> Iterator[Path]:
    """The project's own headers that `file` includes. Generated ones are not found."""
    for name in INCLUDE.findall(file.read_text()):
        places = Path("core", name), file.parent / name, Path(name)
        yield from (path for path in places if path.exists())


def main() -> int:
    faults = []
    modules: dict[Path, set[Path]] = {}  # a module is a source file with its header
    for file in sorted(path for top in ("core", "fs") for path in Path(top).rglob("*")):
        if file.suffix not in (".c", ".cpp", ".h"):
            continue
        module, folder = file.with_suffix(""), folder_of(file)
        for header in includes(file):
            if folder_of(header) not in allowed(folder):
                faults.append(f"{file}: {folder} may not include {header}")
            if header.with_suffix("") != module:
                modules.setdefault(module, set()).add(header.with_suffix(""))
    try:
        graphlib.TopologicalSorter(modules).prepare()
    except graphlib.CycleError as error:
        faults.append("a circle of includes: " + " -> ".join(map(str, reversed(error.args[1]))))
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
