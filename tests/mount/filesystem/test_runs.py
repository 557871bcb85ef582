"""Finding runs, and removing them with rankfs --prune."""

import os
import shutil
import signal
import tempfile
import time
from datetime import datetime
from pathlib import Path

import pytest
from foreign import BASE, kineto, write
from harness import FIXTURES, RANKFS, Cat, run, wait_for
from host_files import slots
from mounts import as_user, finished_run, needs_root

DAY = 86400


def files_size(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


def start(tracer, source, name, size=1):
    return tracer(source, 0, size, env={"RANKFS_RUN": name})


def age(folder, seconds):
    then = time.time() - seconds
    for path in folder.iterdir():
        os.utime(path, (then, then), follow_symlinks=False)


def prune(source, *flags, prefix=(), program=RANKFS):
    lines = run(*prefix, program, "--prune", source, *flags).stdout.splitlines()
    return [line.rpartition(" (")[0] for line in lines]


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def test_runs_tells_runs_apart(tracer, source, mount):
    before = time.time()
    finished_run(tracer, source, [5, 5], "done")
    start(tracer, source, "killed").kill()
    start(tracer, source, "short", size=2).close()
    start(tracer, source, "live")
    write(source, {"rank0.json": kineto(baseTimeNanoseconds=BASE)})
    view = mount(source)

    runs = view.json("runs.json")["runs"]
    assert [(each["run"], each["ranks"], each["shown"], each["state"]) for each in runs] == [
        ("live", 1, True, "running"),
        ("short", 1, False, "partial"),
        ("killed", 1, False, "dead"),
        ("done", 2, False, "complete"),
        ("kineto", 1, False, None),
    ]
    for each in runs:
        assert each["verdict"] == Cat(source, f"run={each['run']}").json("diagnosis.json")["verdict"]
    done, other = runs[3:]
    assert int(before) <= datetime.fromisoformat(done["started"]).timestamp() <= time.time()
    assert 0 <= done["seconds"] <= time.time() - before + 0.05
    assert done["bytes"] == files_size(source / "done") and "tracer " in done["command"]
    assert datetime.fromisoformat(other["started"]).timestamp() == BASE // 10**9
    assert other["bytes"] == (source / "rank0.json").stat().st_size
    assert other["seconds"] is other["command"] is None

    header, *rows = [line.split(maxsplit=9) for line in view.text("runs").splitlines()]
    assert header == "run format ranks shown started seconds state bytes verdict command".split()
    assert header == list(done)
    assert rows[3] == [str(value or "-") for value in {**done, "seconds": rows[3][5]}.values()]
    assert rows[4][5:] == ["-", "-", str(other["bytes"]), other["verdict"], "-"]
    assert Cat(source).json("runs.json")["runs"][1:] == runs[1:]

    lost = next(slot for slot in slots(source) if (slot.path.parent.name, slot.rank) == ("done", 1))
    lost.write(lost.entry - lost.offset, bytes(16))
    (source / "done/rank1.0.log").unlink()
    done = view.json("runs.json")["runs"][3]
    assert (done["state"], done["bytes"]) == ("partial", files_size(source / "done"))


def test_a_run_of_format_1_has_a_start_and_no_command():
    (old,) = Cat(FIXTURES / "rankfs-1/source").json("runs.json")["runs"]
    first_event = Cat(FIXTURES / "rankfs-1/source").events(0)[0]["ts"] / 1e9
    assert abs(datetime.fromisoformat(old["started"]).timestamp() - first_event) < 5
    assert old["command"] is None


def test_status_points_to_the_diagnosis_while_ranks_are_stalled(tracer, source):
    env = {"RANKFS_RUN": "job", "RANKFS_PROGRESS_TIMEOUT": "0.1"}
    ranks, view = [tracer(source, rank, 3, env=env) for rank in range(3)], Cat(source)
    assert "#" not in view.text("status")
    for rank in ranks[1:]:
        rank.wait_begin("a message")
    wait_for(lambda: view.states() == ["running", "stalled", "stalled"])
    assert view.text("status").splitlines()[4:] == ["# ranks 1 and 2 are stalled; see diagnosis"]
    assert view.json("runs.json")["runs"][0]["state"] == "stalled"


@pytest.mark.parametrize(
    "flags, removed",
    [
        ("--keep 1", "cba"),
        ("--keep 0", "dcba"),
        ("--keep 4", ""),
        ("--older-than 36h", "ba"),
        ("--older-than 2w", ""),
        ("--older-than 12H --keep 3", "a"),
        ("--older-than 60h --keep 1", "a"),
    ],
)
def test_prune_removes_what_both_limits_allow(tracer, source, flags, removed):
    for days, name in zip([3, 2, 1, 0], "abcd"):
        finished_run(tracer, source, [1, 1], name)
        age(source / name, days * DAY)
    assert prune(source, "-n", *flags.split()) == [f"would remove {name}" for name in removed]
    assert names_in(source) == list("abcd")
    assert prune(source, *flags.split()) == [f"removed {name}" for name in removed]
    assert names_in(source) == sorted(set("abcd") - set(removed))


def test_prune_leaves_every_run_that_may_still_be_live(tracer, source):
    start(tracer, source, "running")
    start(tracer, source, "stopped").process.send_signal(signal.SIGSTOP)
    start(tracer, source, "killed").kill()
    start(tracer, source, "abandoned", size=2).close()
    finished_run(tracer, source, [1], "unreadable")
    next(source.glob("unreadable/*.ranks")).write_bytes(b"x" * 4096)
    for folder in source.iterdir():
        age(folder, DAY)
    start(tracer, source, "starting", size=2).close()
    assert prune(source, "--keep", 0) == ["removed abandoned", "removed killed"]
    assert names_in(source) == ["running", "starting", "stopped", "unreadable"]


def test_prune_removes_nothing_but_rankfs_files_and_follows_no_link(tracer, source, tmp_path):
    outside = tmp_path / "outside"
    finished_run(tracer, outside, [1], "theirs")
    theirs = names_in(outside / "theirs")
    finished_run(tracer, source, [1], "job")
    write(source, {"rank0.json": kineto(), "old/rank0.state": "x", "job/notes.txt": "mine"})
    (source / "link").symlink_to(outside / "theirs")
    (source / "job/rank0.dumps").symlink_to(outside / "theirs/rank0.0.log")
    (source / "job/more").symlink_to(outside)

    result = run(RANKFS, "--prune", source, "--keep", 0)
    assert result.stdout.startswith("removed job (") and "job stays" in result.stderr
    assert names_in(source) == ["job", "link", "old", "rank0.json"]
    assert names_in(source / "job") == ["more", "notes.txt", "rank0.dumps"]
    assert names_in(source / "old") == ["rank0.state"] and names_in(outside / "theirs") == theirs


def test_prune_goes_by_what_a_file_holds_and_not_by_its_name(tracer, source):
    finished_run(tracer, source, [1])
    job = source / "job"
    users = {"rank0.20260101.log": "loss 0.5\n", "rank0.20260102.log": "", "rank0.crash": "my notes"}
    write(job, users)
    copies = ["rank0.20260103.log", "host.ranks.bak"]
    shutil.copy(job / "rank0.0.log", job / copies[0])
    shutil.copy(next(job.glob("*.ranks")), job / copies[1])
    assert prune(source, "--keep", 0) == ["removed job"]
    assert names_in(job) == sorted([*users, *copies])


def test_prune_takes_no_folder_of_the_users_for_a_draft(tracer, source):
    finished_run(tracer, source, [1])
    aside = (source / "job").rename(source / ".rankfs-saved")
    before = names_in(aside)
    os.utime(aside, (0, 0))
    assert prune(source, "--keep", 5) == [] and names_in(aside) == before


def test_prune_removes_what_a_kill_or_damage_has_left_unfinished(tracer, source):
    finished_run(tracer, source, [1, 1])
    for name in "rank0.dumps.new", "rank0.claim", "rank0.1.log":
        (source / "job" / name).write_bytes(bytes(64) + b"the header is written last")
    log = source / "job/rank1.0.log"
    log.write_bytes(b"R" + log.read_bytes()[1:])
    draft = source / ".rankfs-0123456789abcdef"
    write(draft, {"control": ""})
    os.utime(draft, (0, 0))
    assert prune(source, "--keep", 0) == ["removed job"]
    assert names_in(source) == []


@needs_root
def test_prune_counts_and_removes_only_the_users_own_runs(tracer, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", "/nonexistent")
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(folder, "source"), shutil.copy(RANKFS, folder)
        for name in "mine1", "others1", "mine2", "others2":
            finished_run(tracer, source, [1], name)
        run("chmod", "-R", "a+rwX", folder)
        run("chown", "-R", "nobody", source / "mine1", source / "mine2")
        nobody = {"prefix": as_user("nobody"), "program": program}
        assert prune(source, "--keep", 1, **nobody) == ["removed mine1"]

        (source / "mine2").chmod(0o555)
        result = run(*as_user("nobody"), program, "--prune", source, "--keep", 0, check=False)
        assert result.returncode == 1 and "mine2: Permission denied" in result.stderr
        assert prune(source, "--keep", 1) == ["removed mine2", "removed others1"]


@pytest.mark.parametrize(
    "words, status, message",
    [
        ("--prune .", 2, "needs --keep N or --older-than AGE"),
        ("--prune --keep 0", 2, "takes one SOURCE"),
        ("--keep 0 . mnt", 2, "go with --prune"),
        ("--prune --seal . --keep 0", 2, "by itself"),
        ("--prune . --keep -1", 2, "bad --keep '-1'"),
        ("--prune . --older-than 30", 2, "bad --older-than '30'"),
        ("--prune . --older-than d", 2, "bad --older-than 'd'"),
        ("--prune . --older-than 99999999999d", 2, "bad --older-than"),
        ("--prune job --keep 0", 1, "the folder that holds the runs"),
        ("--prune absent --keep 0", 1, "No such file"),
    ],
)
def test_prune_refuses_what_it_cannot_be_sure_of(tracer, source, words, status, message):
    finished_run(tracer, source, [1])
    result = run(RANKFS, *words.split(), cwd=source, check=False)
    assert result.returncode == status and message in result.stderr
    assert Cat(source).states() == ["complete"]
