"""The diagnosis of a large hang, with short traces and with long ones."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from frame import PROGRAMS, RANKFS_CAT, Row, first_read, interleave, run

RANKS = 4096
EVENTS = {"short": 10, "long": 10_000}
ROUNDS = 5


def rows(scratch: Path) -> Iterator[Row]:
    for name, events in EVENTS.items():
        run(PROGRAMS / "make_job", scratch / name, RANKS, "hang", f"events={events}")
        found = json.loads(run(RANKFS_CAT, scratch / name, "diagnosis.json"))
        if (found["cause"], found["suspects"]) != ("tag-mismatch", [0, 1]):
            raise RuntimeError(f"wrong diagnosis: {found['summary']}")

    rivals = {name: partial(first_read, scratch / name, scratch / "mount") for name in EVENTS}
    times = interleave(rivals, ROUNDS)
    short, long = min(times["short"]), min(times["long"])
    yield Row(
        f"Diagnose a hang of {RANKS:,} ranks",
        long,
        "s",
        f"first read on a new mount, {RANKS * EVENTS['long'] / 1e6:.0f}M events",
        at_most=1,
    )
    yield Row(
        f"The same, against traces {EVENTS['long'] // EVENTS['short']:,} times shorter",
        long / short,
        "x",
        f"{long * 1000:.0f} ms against {short * 1000:.0f} ms",
        at_most=1.3,
    )
