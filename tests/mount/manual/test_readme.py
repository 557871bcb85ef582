"""The README's commands do what it says."""

import re

from harness import RANKFS, RANKFS_RUN, ROOT, run, wait_for
from mpi_jobs import MPICH, Job, sanitizer_environment

README = (ROOT / "README.md").read_text()


def without_durations(text):
    return re.sub(r"for [\d.]+ m?s", "for a while", text)


def test_the_hung_job_ends_on_the_diagnosis_that_it_shows(fuse, tmp_path, monkeypatch):
    MPICH.require("mpicc.mpich")
    blocks = re.findall(r"^```\w*\n(.*?)^```", README, re.M | re.S)
    commands, shown = blocks[2:4]
    prepare, mount, start, follow, set_timeout, diagnose, unmount = (
        line.split("#")[0].strip() for line in commands.splitlines()
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{RANKFS.parent}:{RANKFS_RUN.parent}", prepend=":")
    run("mpicc.mpich", "-g", "-o", "mesh", ROOT / "examples/mesh.c")
    launcher = " ".join([*MPICH.launcher, *sanitizer_environment()])
    start = start.replace("mpirun -np 4", launcher.replace("mpich", "mpich -np 4", 1)).rstrip("&")

    def shell(command):
        return run("sh", "-c", command).stdout

    shell(prepare)
    shell(mount)
    try:
        with Job(["sh", "-c", f"exec {start}"], {}, tmp_path):
            wait_for(lambda: "rank3.jsonl" in shell("ls mnt"))
            with Job(["sh", "-c", f"exec {follow}"], {}, tmp_path) as tail:
                wait_for(lambda: '"sequence":20' in tail.output(), timeout=60)
            shell(set_timeout)
            wait_for(lambda: without_durations(shell(diagnose)) == without_durations(shown))
    finally:
        shell(unmount)
