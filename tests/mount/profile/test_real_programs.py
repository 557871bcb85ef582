"""On LAMMPS and hpcc, the profile agrees with the events, and the traffic with Open MPI's count."""

import csv
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest
from harness import Cat
from mpi_jobs import OPEN_MPI
from verdicts import verdict

pytestmark = pytest.mark.slow

MELT = Path("/usr/share/lammps/examples/melt/in.melt")
HPCC_SETTINGS = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt")

# A slab of atoms in the first quarter of a box that is cut in four along x.
UNBALANCED = """
units lj
atom_style atomic
processors 4 1 1
lattice fcc 0.8442
region box block 0 48 0 12 0 12
region slab block 1 11 0 12 0 12
create_box 1 box
create_atoms 1 region slab
mass 1 1.0
velocity all create 0.5 87287 loop geom
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0 2.5
fix 1 all nve
run 400
"""


def lammps(folder, script):
    OPEN_MPI.require("lmp")
    (folder / "script").write_text(script)
    return Path(shutil.which("lmp")), "-log", "none", "-in", "script"


def melt(folder):
    OPEN_MPI.require(MELT)
    return lammps(folder, MELT.read_text())


def hpcc(folder):
    OPEN_MPI.require("hpcc", HPCC_SETTINGS)
    settings = HPCC_SETTINGS.read_text().replace("1000         Ns", "400 Ns")
    (folder / "hpccinf.txt").write_text(settings)
    return (Path(shutil.which("hpcc")),)


def sums_of_events(view, ranks):
    """By call: the count, the seconds, and the bytes that the begin events give."""
    counts, seconds, sizes = Counter(), Counter(), Counter()
    for rank in range(ranks):
        begun = []
        for event in view.events(rank):
            if event["ph"] == "B":
                begun.append(event["ts"])
                counts[event["name"]] += 1
                sizes[event["name"]] += event.get("args", {}).get("bytes", 0)
            elif event["ph"] == "E":
                seconds[event["name"]] += (event["ts"] - begun.pop()) / 1e9
    return counts, seconds, sizes


def monitored_traffic(folder):
    """Open MPI marks with E the messages that the program itself sent."""
    text = "".join(file.read_text() for file in folder.glob("monitor.*.prof"))
    rows = re.findall(r"^E\t(\d+)\t(\d+)\t(\d+) bytes\t(\d+) msgs", text, re.MULTILINE)
    return sorted((int(a), int(b), int(messages), int(size)) for a, b, size, messages in rows)


@pytest.mark.parametrize("program", [melt, hpcc])
def test_the_profile_agrees_with_the_events_and_the_traffic_with_open_mpi(source, program):
    folder = source.parent
    monitoring = {
        "OMPI_MCA_pml": "ob1,monitoring",
        "OMPI_MCA_pml_monitoring_enable": "2",
        "OMPI_MCA_pml_monitoring_enable_output": "3",
        "OMPI_MCA_pml_monitoring_filename": str(folder / "monitor"),
        # The default all-to-all uses persistent requests, which are counted as the program's own.
        "OMPI_MCA_coll_tuned_use_dynamic_rules": "1",
        "OMPI_MCA_coll_tuned_alltoall_algorithm": "2",
    }
    OPEN_MPI.run(source, 4, *program(folder), cwd=folder, env=monitoring, timeout=300)
    view = Cat(source)
    assert not any(rank["dropped"] or rank["expired"] for rank in view.ranks())

    counts, seconds, sizes = sums_of_events(view, 4)
    calls = view.json("profile.json")["calls"]
    # An empty poll is counted, and has no event.
    names = {call["name"] for call in calls if not re.match("MPI_(Test|Iprobe)", call["name"])}
    assert {"MPI_Allreduce", "MPI_Irecv", "MPI_Send", "MPI_Wait"} <= names
    for name in names - {"MPI_Init", "MPI_Finalize"}:
        rows = [call for call in calls if call["name"] == name]
        assert sum(row["count"] for row in rows) == counts[name], name
        assert sum(row["seconds"] for row in rows) == pytest.approx(seconds[name], 0.05, 0.02), name
        if re.match("MPI_(Allreduce|Bcast|Send|Isend)$", name):
            assert sum(row["bytes"] for row in rows) == sizes[name], name

    _, *rows = csv.reader(view.text("traffic.csv").splitlines())
    assert rows and [tuple(map(int, row)) for row in rows] == monitored_traffic(folder)


def test_lammps_with_an_unbalanced_domain_names_the_overloaded_rank(source):
    OPEN_MPI.run(source, 4, *lammps(source.parent, UNBALANCED), cwd=source.parent, timeout=300)
    assert verdict(Cat(source)) == ("straggler", None, [0])
