"""What the tests of the mount itself share."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from harness import RANKFS, TIMEOUT, Mount, run, wait_for

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def is_mounted(path, pid="self"):
    table = Path(f"/proc/{pid}/mounts").read_text()
    return f" {path} fuse.rankfs " in table


def ticks(data):
    """The number of each line, which must all be whole events of a tracer."""
    assert data.endswith(b"\n") or not data
    return [json.loads(line)["args"]["n"] for line in data.splitlines()]


def finished_run(tracer, source, counts, name=None):
    """Makes a run in which rank r recorded counts[r] events."""
    env = {"RANKFS_RUN": name or "job"}
    ranks = [tracer(source, rank, len(counts), env=env) for rank in range(len(counts))]
    for rank, count in zip(ranks, counts):
        rank.events(count)
        assert rank.close() == 0


def dead_pid():
    process = subprocess.Popen(["true"])
    process.wait(TIMEOUT)
    return process.pid


def as_user(name, *groups):
    """The prefix that runs a command as that user."""
    group = run("id", "-g", name).stdout.strip()
    more = f"--groups={','.join(groups)}" if groups else "--clear-groups"
    return ["setpriv", f"--reuid={name}", f"--regid={group}", more]


class Server(Mount):
    """A mount in the foreground, whose process and standard error a test can look at."""

    def __init__(self, source, path, *options, prefix=()):
        self.path = path
        self.stderr = path.with_suffix(".stderr")
        path.mkdir(exist_ok=True)
        with open(self.stderr, "wb") as stderr:
            words = [*prefix, RANKFS, "-f", source, path, "-o", ",".join(options or ["nolocks"])]
            self.process = subprocess.Popen(words, stderr=stderr)
        wait_for(lambda: is_mounted(path) or self.process.poll() is not None)
        assert self.process.poll() is None, self.stderr.read_text()

    def measure(self, field):
        """A number from /proc/PID/status, such as RssAnon in KiB."""
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))

    def bytes_read(self):
        return int(Path(f"/proc/{self.process.pid}/io").read_text().split()[1])

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def wakeups(self):
        """How often its threads have gone to sleep, which each does once for every waking."""
        tasks = Path(f"/proc/{self.process.pid}/task").glob("*/status")
        lines = [line for task in tasks for line in task.read_text().splitlines()]
        return sum(int(line.split()[1]) for line in lines if line.startswith("voluntary"))


@pytest.fixture
def server(fuse, tmp_path):
    """server(source, *options) gives a Server, which must end well unless the test ended it."""
    servers = []

    def start(source, *options, **more):
        servers.append(Server(source, tmp_path / f"server{len(servers)}", *options, **more))
        return servers[-1]

    yield start
    living = [each for each in servers if each.process.returncode is None]
    for each in servers:
        each.process.terminate()
        each.process.wait(TIMEOUT)
        each.unmount()
    for each in living:
        assert each.process.returncode == 0, each.stderr.read_text()
