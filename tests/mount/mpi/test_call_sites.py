"""Dumps as text, and how their call sites are looked up."""

import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import Cat, run, wait_for
from host_files import TABLES, TABLES_OF, slots
from mpi_jobs import MPICH, SOURCES
from verdicts import TIMEOUT_OPTION, await_verdict

NOBODY = 65534
BY_LINE = r"hung_messages\.c:\d+"
BY_OFFSET = r"solver\+0x[0-9a-f]+"


@pytest.fixture
def hung(source):
    """The binary of a job that hung and was killed, in a folder that anyone can reach.

    The run has no stored names, as one of format 1 has none, so its sites depend on the binary.
    """
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        binary = Path(shutil.copy(*MPICH.compile("hung_messages"), f"{folder}/solver"))
        with MPICH.start(source, 2, binary, "wrong_tag", options=TIMEOUT_OPTION):
            await_verdict(Cat(source), ("deadlock", "tag-mismatch", [0, 1]))
        for stored in source.glob("*/*.names"):
            stored.unlink()
        for slot in slots(source):
            slot.write(TABLES + 128 * TABLES_OF["stacks"][0], bytes(2 * 128))
        yield binary


def site(source):
    view = Cat(source)
    (found,) = re.findall(r"^blocked in MPI_Recv at (.*)$", view.text("dumps/rank1.txt"), re.M)
    assert view.json("diagnosis.json")["waits"][1]["site"] == found
    return found


def test_a_site_is_a_line_only_with_debug_information_of_the_same_build(source, hung):
    line = int(re.fullmatch(r"hung_messages\.c:(\d+)", site(source))[1])
    assert "expects 8" in (SOURCES / "hung_messages.c").read_text().splitlines()[line - 1]

    debug = hung.with_suffix(".debug")
    run("objcopy", "--only-keep-debug", hung, debug)
    run("objcopy", "--strip-debug", f"--add-gnu-debuglink={debug}", hung)
    assert re.fullmatch(BY_LINE, site(source))

    shutil.copy(*MPICH.compile("awkward"), hung)
    assert re.fullmatch(BY_OFFSET, site(source))
    call = int(site(source).partition("+")[2], 16) - 1
    assert re.search(rf"messages\.c:{line}\b", run("addr2line", "-e", debug, hex(call)).stdout)

    for spoil in (lambda: hung.write_text("no program"), hung.unlink, lambda: os.mkfifo(hung)):
        spoil()
        assert re.fullmatch(BY_OFFSET, site(source))


def test_a_program_may_be_installed_again_while_it_runs(source, tmp_path):
    (program,) = MPICH.compile("hung_messages")
    binary = Path(shutil.copy(program, tmp_path / "solver"))
    with binary.open("rb") as old:
        binary.unlink()
        shutil.copy(program, binary)
        path = Path(f"/proc/{os.getpid()}/fd/{old.fileno()}")
        with MPICH.start(source, 2, path, "wrong_tag", options=TIMEOUT_OPTION):
            await_verdict(Cat(source), ("deadlock", "tag-mismatch", [0, 1]))
    assert re.fullmatch(BY_LINE, site(source))


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_root_reads_only_binaries_that_the_owner_of_the_trace_can(source, hung):
    run("chown", "-R", f"{NOBODY}:{NOBODY}", source)
    hung.chmod(0o644)
    assert re.fullmatch(BY_LINE, site(source))

    hung.chmod(0o640)
    assert re.fullmatch(BY_OFFSET, site(source))

    hung.chmod(0o644)
    private = hung.parent / "private"
    private.mkdir(0o700)
    hung.symlink_to(hung.rename(private / "solver"))
    assert re.fullmatch(BY_OFFSET, site(source))
    private.chmod(0o755)
    assert re.fullmatch(BY_LINE, site(source))


def test_text_from_the_program_cannot_steer_a_terminal(source, tracer):
    rank = tracer(source, env={"RANKFS_PROGRESS_TIMEOUT": "0.05"})
    rank.request(b"fetch\n\x1b[2J\xff\xc2\x9b")
    rank.wait_begin("halo\r\x1b]0;title\x07")
    view = Cat(source)
    wait_for(lambda: view.states() == ["stalled"])
    heading, blocked, count, request = view.text("dumps/rank0.txt").splitlines()
    assert re.fullmatch(
        rf"rank 0 on \S+, pid {rank.pid}: no progress for \d+\.\d s"
        r" at \d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ",
        heading,
    )
    assert re.match(r"blocked in halo\\(r|x0d)\\x1b\]0;title\\x07", blocked)
    assert count == "1 pending request"
    assert request.startswith(r"  fetch\n\x1b[2J\xff\x9b age=")
    assert "".join(view.text("diagnosis").split("\n")).isprintable()
