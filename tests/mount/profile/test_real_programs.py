"""On LAMMPS and hpcc, what rankfs measures agrees with the events, Open MPI and the programs' timers."""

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

# A full box, whose lists of neighbours are built often enough to be a second large row.
BALANCED = """
units lj
atom_style atomic
lattice fcc 0.8442
region box block 0 16 0 16 0 16
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 1.44 87287 loop geom
pair_style lj/cut ${cutoff}
pair_coeff 1 1 1.0 1.0
neigh_modify delay 0 every 5 check no
fix 1 all nve
run ${steps}
"""
PAIR = "LAMMPS_NS::PairLJCut::compute"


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


def test_lammps_with_an_unbalanced_domain_names_the_rank_and_the_pair_computation(source):
    OPEN_MPI.run(source, 4, *lammps(source.parent, UNBALANCED), cwd=source.parent, timeout=300)
    view = Cat(source)
    assert verdict(view) == ("straggler", None, [0]), view.text("diagnosis")
    finding = view.json("diagnosis.json")["findings"][0]
    assert (finding["cause"], finding["ranks"], finding["function"]) == ("compute", [0], PAIR)
    first = view.json("hotspots.json")["places"][0]
    assert (first["function"], first["max"]["rank"]) == (PAIR, 0)
    # lmp itself is stripped of its names, and makes only the first call and the last two.
    nameless = {call["name"] for call in view.json("profile.json")["calls"] if not call["function"]}
    assert nameless <= {"MPI_Init", "MPI_Barrier", "MPI_Finalize"}


def lammps_timers(source, name, cutoff, steps):
    """Runs BALANCED on two ranks, and gives the mean rank's seconds in each of LAMMPS's sections."""
    command = *lammps(source.parent, BALANCED), "-var", "cutoff", cutoff, "-var", "steps", steps
    result = OPEN_MPI.run(source, 2, *command, cwd=source.parent, env={"RANKFS_RUN": name}, timeout=300)
    rows = re.findall(r"^(\w+) +\| \d\S* +\| (\S+)", result.stdout, re.MULTILINE)
    return {section: float(seconds) for section, seconds in rows}


def test_hotspots_agree_with_the_timers_of_lammps(source):
    timers = lammps_timers(source, "only", 2.5, 2500)
    places = Cat(source).json("hotspots.json")["places"]
    for section, functions in ("Pair", "Pair"), ("Neigh", "NPair|NBin|Neighbor::build"):
        rows = [place for place in places if re.match(f"LAMMPS_NS::({functions})", place["function"] or "")]
        seconds = sum(place["seconds"] for place in rows) / 2
        print(f"{section}: {seconds:.2f} s against LAMMPS's {timers[section]:.2f} s")
        assert seconds == pytest.approx(timers[section], rel=0.1)


def test_compare_finds_a_longer_cutoff_in_lammps(source):
    before = lammps_timers(source, "before", 2.5, 400)
    after = lammps_timers(source, "after", 4.0, 400)
    found = Cat(source).json("compare/before.json")
    assert found["differs"] == ["command"] and "cutoff 4.0" in found["setup"]["command"][0]
    first = found["rows"][0]
    assert first["function"] == PAIR
    assert first["seconds"][0] - first["seconds"][1] == pytest.approx(after["Pair"] - before["Pair"], rel=0.15)
