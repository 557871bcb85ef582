"""The profile, the hotspots and the findings of a large job, beside its diagnosis."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from frame import PROGRAMS, RANKFS_CAT, Row, interleave, run, timed

RANKS = 4096
EVENTS = {"short": 10, "long": 10_000}
ROUNDS = 7


def rows(scratch: Path) -> Iterator[Row]:
    yield from profile_rows(scratch)
    yield hotspots_row(scratch)


def hotspots_row(scratch: Path) -> Row:
    """The rival is the diagnosis of the same straggler with no samples to read."""
    plain, sampled = scratch / "plain", scratch / "sampled"
    run(PROGRAMS / "make_job", plain, RANKS, "profile")
    run(PROGRAMS / "make_job", sampled, RANKS, "profile", "samples")
    place = json.loads(run(RANKFS_CAT, sampled, "hotspots.json"))["places"][0]
    finding = json.loads(run(RANKFS_CAT, sampled, "diagnosis.json"))["findings"][0]
    if (place["function"], finding["function"], finding["ranks"]) != ("refine", "refine", [RANKS // 2]):
        raise RuntimeError("the hotspots or the findings are wrong")

    rivals = {
        "plain": partial(timed, RANKFS_CAT, plain, "diagnosis"),
        "both": partial(timed, RANKFS_CAT, sampled, "hotspots", "diagnosis"),
    }
    diagnosis, both = (min(each) for each in interleave(rivals, ROUNDS).values())
    return Row(
        f"The hotspots and the findings of {RANKS:,} ranks, against a diagnosis with no samples",
        both / diagnosis,
        "x",
        f"{both * 1000:.0f} ms against {diagnosis * 1000:.0f} ms, with 60 places a rank",
        at_most=2,
    )


def profile_rows(scratch: Path) -> Iterator[Row]:
    for name, events in EVENTS.items():
        run(PROGRAMS / "make_job", scratch / name, RANKS, "hang", "profile", f"events={events}")
    if f"# {RANKS} ranks ran for 60 min" not in run(RANKFS_CAT, scratch / "long", "profile"):
        raise RuntimeError("the profile is wrong")

    rivals = {
        "diagnosis": partial(timed, RANKFS_CAT, scratch / "long", "diagnosis"),
        "profile": partial(timed, RANKFS_CAT, scratch / "long", "profile"),
        "short": partial(timed, RANKFS_CAT, scratch / "short", "profile"),
    }
    diagnosis, profile, short = (min(each) for each in interleave(rivals, ROUNDS).values())
    yield Row(
        f"The profile of {RANKS:,} ranks, against their diagnosis",
        profile / diagnosis,
        "x",
        f"{profile * 1000:.0f} ms against {diagnosis * 1000:.0f} ms, with 24 sites a rank",
        at_most=2,
    )
    yield Row(
        f"The same, against traces {EVENTS['long'] // EVENTS['short']:,} times shorter",
        profile / short,
        "x",
        f"against {short * 1000:.0f} ms",
        at_most=1.3,
    )
