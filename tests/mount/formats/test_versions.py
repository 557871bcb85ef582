"""Every format version opens whole, and no release misreads a later one."""

import json
import re
import shutil
import tarfile

import pytest
from harness import FIXTURES, ROOT, Cat, run

FIRST_RELEASE = "45d294021953a8cc539ea73eda677fd913271926"


def unpack(version, folder):
    """Gives the source, and the folder of what that version's own reader made of it."""
    with tarfile.open(FIXTURES / f"rankfs-{version}/jobs.tar.gz") as archive:
        archive.extractall(folder)
    return folder / "source", folder / "expected"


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


@pytest.mark.parametrize("version", [1, 2])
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


@pytest.mark.parametrize("name", ["rankfs.run", "rank0.state", "rank0.0.log"])
def test_a_future_format_version_is_named(name, tracer, source):
    rank = tracer(source)
    rank.events(1)
    rank.close()
    with (source / "run" / name).open("r+b") as file:
        file.seek(16)
        file.write(b"\x03")
    assert re.search("format version.*upgrade", Cat(source).text("status.json"))


@pytest.mark.slow
def test_the_first_release_refuses_todays_files_and_says_why(tracer, source, tmp_path):
    archive, tree = tmp_path / "release.tar", tmp_path / "release"
    if run("git", "-C", ROOT, "archive", "-o", archive, FIRST_RELEASE, check=False).returncode:
        pytest.skip("this copy lacks the history that has the first release")
    shutil.unpack_archive(archive, tree)
    run("meson", "setup", "build", "-Dtests=false", "-Doptimization=0", cwd=tree, timeout=300)
    run("ninja", "-C", "build", "fs/rankfs-cat", cwd=tree, timeout=900)
    rank = tracer(source)
    rank.events(5)
    rank.close()

    for newer in source, unpack(2, tmp_path)[0]:
        old_cat = [tree / "build/fs/rankfs-cat", newer]
        status = json.loads(run(*old_cat, "status.json").stdout)
        assert {(rank["state"], rank["events"]) for rank in status["ranks"]} <= {("error", 0)}
        assert re.search("format version.*upgrade", str(status))
        assert json.loads(run(*old_cat, "diagnosis.json").stdout)["verdict"] == "unknown"
        assert run(*old_cat, "rank0.jsonl", check=False).stdout == ""
