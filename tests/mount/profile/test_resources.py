"""resources has what each rank had and used."""

import os
import socket
from pathlib import Path

import pytest
from mpi_jobs import MPICH

MEBIBYTE = 1 << 20


def test_binding_memory_and_bytes_are_the_ranks_own(source, mount, tmp_path):
    processor = str(max(os.sched_getaffinity(0)))
    (program,) = MPICH.compile("consumer")
    MPICH.run(source, 2, Path("/usr/bin/taskset"), "-c", processor, program, tmp_path / "file")
    view = mount(source)
    idle, busy = ranks = view.json("resources.json")["ranks"]
    assert [(rank["rank"], rank["host"], rank["processors"]) for rank in ranks] == [
        (number, socket.gethostname(), processor) for number in (0, 1)
    ]
    more = {key: (busy[key] - idle[key]) / MEBIBYTE for key in ["peak_memory", "read", "written"]}
    assert more == pytest.approx({"peak_memory": 64, "read": 2, "written": 4}, rel=0.1)
    assert busy["threads"] >= 1 and 0 < busy["running"] and busy["memory"] <= busy["peak_memory"]

    header, *rows = (line.split() for line in view.text("resources").splitlines())
    assert header == list(busy) and [int(row[header.index("written")]) for row in rows] == [
        rank["written"] for rank in ranks
    ]
