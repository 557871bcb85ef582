"""Runs every command of docs/recipes.md on a hung job whose calls are known."""

import json
import os
import re
import subprocess

from harness import ROOT, run, wait_for
from mpi_jobs import MPICH

PAGE = (ROOT / "docs/recipes.md").read_text()


def test_every_recipe(source, mount, spawn, tmp_path):
    recipes = dict(re.findall(r"^## (.*?)\n.*?^```sh\n(.*?)^```", PAGE, re.M | re.S))
    assert len(recipes) == PAGE.count("```sh")
    view = mount(source)

    def cook(title, status=0):
        command = "bash", "-eo", "pipefail", "-c", recipes.pop(title)
        result = run(*command, cwd=view.path, env={"HOME": str(tmp_path)}, check=False)
        assert (result.returncode, result.stderr) == (status, "")
        return [" ".join(line.split()) for line in result.stdout.splitlines()]

    with open(tmp_path / "followed", "w") as out:
        script = recipes.pop("Follow a rank")
        spawn("bash", "-c", script, cwd=view.path, stdout=out, stderr=subprocess.DEVNULL)
    with MPICH.start(source, 3, "recipes", options=["-t", "0.5"]):
        last = ["0 B MPI_Barrier", "1 B MPI_Barrier", "2 E MPI_Wait"]
        wait_for(lambda: view.states() == ["stalled", "stalled", "running"])
        wait_for(lambda: all(view.events(rank)[-1]["name"] in last[rank] for rank in range(3)))
        wait_for(lambda: '["B","MPI_Barrier"' in (tmp_path / "followed").read_text())
        assert cook("Where is every rank?") == last
        assert cook("Which ranks differ from the rest?") == ["1 E MPI_Wait", "2 B MPI_Barrier"]
        dumped = {
            line.split()[1] for line in cook("Make every rank dump now") if line[:5] == "rank "
        }
        assert dumped == {"0", "1", "2"}
        host = os.uname().nodename
        live = [f"{row['rank']} {host} {row['pid']}" for row in view.ranks()]
        assert cook("Which hosts and pids are the live ranks?") == live

    assert cook("Did the trace lose anything?") == ["0"]
    counts = ["12 MPI_Wait", "12 MPI_Recv", "12 MPI_Isend", "3 MPI_Init", "2 MPI_Barrier"]
    assert sorted(cook("How often is each call made?")) == sorted(counts)
    assert cook("Which pairs of ranks exchange most?") == ["2,0,4,48", "1,2,4,32", "0,1,4,16"]
    assert cook("Which ranks wait least?")[0].endswith(" 2")
    assert cook("Do two ranks make the same collectives?", 1) == ["1d0", "< world MPI_Barrier"]
    assert cook("A table for a spreadsheet").count('1,"B","MPI_Isend",2,7,8') == 4

    events = view.events(0)
    assert cook("Exact times in Python") == [f"{events[-1]['ts'] - events[0]['ts']} ns"]

    everything = sorted((e for rank in range(3) for e in view.events(rank)), key=lambda e: e["ts"])
    assert list(map(json.loads, cook("All ranks in order of time"))) == everything
    cook("Keep a copy as plain files")
    assert (tmp_path / "saved-run/rank2.jsonl").read_bytes() == view.bytes("rank2.jsonl")
    assert not recipes, "these were not run"
