"""Runs the built programs as a user would. Every command has a timeout."""

import contextlib
import glob
import json
import os
import re
import subprocess
import tempfile
import time
import zlib
from pathlib import Path

import pytest

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "rankfs"


def plain_name(path):
    """A link to `path` in the cache, for where the name of the project's folder must not count.

    Below a folder such as easybuild or site-packages, rankfs rightly takes no code for the user's
    own. And LD_PRELOAD cannot name a library that has a space in its path.
    """
    link = CACHE / "links" / f"{zlib.crc32(bytes(path)):08x}"
    link.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError):
        link.symlink_to(path)
    return link


CHECKOUT = Path(__file__).resolve().parents[3]
ROOT = plain_name(CHECKOUT)
BUILD = Path(os.environ.get("RANKFS_BUILD", CHECKOUT / "build")).resolve()
FIXTURES = CHECKOUT / "tests/fixtures"
SHARED_TRACES = CHECKOUT.parent / "shared/traces"
RANKFS = BUILD / "core/commands/rankfs"
RANKFS_CAT = BUILD / "core/commands/rankfs-cat"
RANKFS_RUN = BUILD / "core/supervisor/rankfs-run"
PROGRAMS = plain_name(BUILD) / "tests/programs"
TIMEOUT = 60


def run(*command, check=True, env=None, timeout=TIMEOUT, text=True, **options):
    """Runs a command to its end. `env` adds to the environment."""
    result = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        text=text,
        timeout=timeout,
        env={**os.environ, **(env or {})},
        **options,
    )
    assert not check or result.returncode == 0, f"{command}: {result.returncode}\n{result.stderr}"
    return result


def wait_for(condition, timeout=30):
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition did not come true in time"
        time.sleep(0.02)
    return value


def run_files(source, pattern):
    """The files of SOURCE's runs that match. Safe while a job starts, which Path.glob is not: that
    enters the hidden folder in which a run is made, and fails when the folder gets its name."""
    return [source / name for name in glob.glob(f"*/{pattern}", root_dir=source)]


def missing(what):
    """Skips a test for which this machine lacks something. CI must have it all, so there it fails."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(what)


def compiled(compiler, source, *flags, timeout=TIMEOUT):
    """Gives what the compiler makes of a source file. That is kept until the file or a header changes."""
    texts = [each.read_text() for each in [source, *sorted(source.parent.glob("*.h"))]]
    folder = CACHE / "programs" / f"{zlib.crc32(repr([compiler, source, flags, texts]).encode()):08x}"
    program = folder / source.stem
    if not program.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as draft:
            run(compiler, "-pthread", source, *flags, "-o", source.stem, cwd=draft, timeout=timeout)
            Path(draft, source.stem).replace(program)
    return program


def mentions_rankfs(output):
    """Whether rankfs spoke or failed in a job's output. A folder that has its name does not count."""
    for folder in BUILD, CHECKOUT, CACHE, tempfile.gettempdir():
        output = output.replace(f"{folder}/", "")
    return "rankfs" in output


def line_matching(path, pattern):
    """The number of the one line of a source file in which `pattern` is found."""
    lines = Path(path).read_text().splitlines()
    (number,) = [number for number, line in enumerate(lines, 1) if re.search(pattern, line)]
    return number


def site_matching(path, pattern):
    """That line as rankfs names it, such as "solver.c:88"."""
    return f"{Path(path).name}:{line_matching(path, pattern)}"


class View:
    """What a user sees of a source. A subclass says how a file is read."""

    def read(self, path, check):
        raise NotImplementedError

    def bytes(self, path):
        return self.read(path, check=True).stdout

    def text(self, path):
        return self.bytes(path).decode()

    def json(self, path):
        return json.loads(self.bytes(path))

    def before_damage(self, path):
        """The bytes of a file that must end in an error."""
        result = self.read(path, check=False)
        assert result.returncode == 1, result.stderr
        return result.stdout

    def events(self, rank):
        return [json.loads(line) for line in self.bytes(f"rank{rank}.jsonl").splitlines()]

    def ranks(self):
        return self.json("status.json")["ranks"]

    def states(self):
        return [rank["state"] for rank in self.ranks()]


class Cat(View):
    """A source seen through rankfs-cat."""

    def __init__(self, source, *options):
        self.command = [RANKFS_CAT, *(f"-o{option}" for option in options), source]

    def read(self, path, check):
        return run(*self.command, path, text=False, check=check)


class Mount(View):
    """A source seen through a real mount. The `mount` fixture makes and unmounts these."""

    def __init__(self, source, path, *options):
        self.path = path
        path.mkdir(exist_ok=True)
        run(RANKFS, source, path, "-o", ",".join(options or ["nolocks"]))

    def read(self, path, check):
        return run("cat", self.path / path, text=False, check=check)

    def write(self, path, value, check=True):
        return run("tee", self.path / path, input=f"{value}\n", check=check)

    def list(self, path="."):
        return run("ls", self.path / path).stdout.split()

    def unmount(self):
        run("fusermount3", "-uz", self.path, check=False)
