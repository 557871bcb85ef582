"""Every format version opens whole, and no release misreads a later one."""

import json
import re
import shutil
import struct
import tarfile

import pytest
from harness import FIXTURES, Cat
from host_files import slots


def unpack(version, folder):
    """Gives the source, and the folder of what that version's own reader made of it."""
    with tarfile.open(FIXTURES / f"rankfs-{version}/jobs.tar.gz") as archive:
        archive.extractall(folder)
    return folder / "source", folder / "expected"


def header_of(path):
    """Its magic and its format version."""
    return struct.unpack_from("<8s8xI", path.read_bytes())


def assert_holds(new, old, where):
    """A later release may add keys, and word a summary or a note otherwise."""
    if isinstance(old, dict):
        for key in old.keys() - {"summary", "note"}:
            assert_holds(new[key], old[key], f"{where}.{key}")
    elif isinstance(old, list):
        assert len(new) == len(old), where
        for index, pair in enumerate(zip(new, old)):
            assert_holds(*pair, f"{where}[{index}]")
    else:
        assert new == old, where


@pytest.mark.parametrize("version", [1, 2, 3])
def test_hung_and_killed_jobs_read_as_they_did_when_they_were_written(version, tmp_path):
    source, expected = unpack(version, tmp_path)
    assert Cat(source, "run=hung").json("diagnosis.json")["cause"] == "tag-mismatch"
    for path in expected.glob("*/*"):
        view = Cat(source, f"run={path.parent.name}")
        if path.suffix == ".json":
            assert_holds(view.json(path.name), json.loads(path.read_text()), path.name)
        else:
            assert view.text(path.name.replace("dumps-", "dumps/")) == path.read_text()


def test_a_library_s_trace_of_format_version_1_opens_whole(tmp_path):
    source = shutil.copytree(FIXTURES / "rankfs-1/source", tmp_path / "source")
    view = Cat(source)
    for rank in 0, 1:
        lines = (FIXTURES / f"rankfs-1/rank{rank}.jsonl").read_text().splitlines()
        assert view.events(rank) == [json.loads(line) for line in lines]
    assert view.states() == ["complete", "dead"]
    assert "get block 7" in view.text("dumps/rank1.txt")


@pytest.mark.parametrize("name", ["rankfs.run", "host-*.ranks", "rank0.0.log"])
def test_a_future_format_version_is_named(name, tracer, source):
    rank = tracer(source)
    rank.events(1)
    rank.close()
    with next(source.glob(f"run/{name}")).open("r+b") as file:
        file.seek(16 + (slots(source)[0].offset if "*" in name else 0))
        file.write(b"\x04")
    assert re.search("format version.*upgrade", Cat(source).text("status.json"))


def test_earlier_releases_would_refuse_todays_runs(tracer, source, tmp_path):
    """They find a run by its manifest. Of a file that has their magic and a higher version than their
    own they say "upgrade", before they read any further."""
    rank = tracer(source)
    rank.events(5)
    rank.close()
    runs = FIXTURES / "rankfs-1/source/run", unpack(2, tmp_path / "2")[0] / "hung", source / "run"
    for name in "rankfs.run", "rank0.0.log":
        assert [header_of(run / name) for run in runs] == [(b"rankfs\r\n", version) for version in (1, 2, 3)]
