"""What is left of a trace after a kill, a power loss or damage."""

import json
import os
import random
import shutil
import signal
import time
from pathlib import Path

import pytest
from harness import RANKFS, RANKFS_CAT, Cat, run, wait_for
from host_files import SEAL, slots
from ticks import read_ticks, tally, whole  # noqa: F401 (a fixture)


def count_lost(rank, threads, series, tally):
    """Each thread must show all calls that returned, and may show the one that the kill cut off."""
    for thread in range(threads):
        shown = series[thread].last + 1 if thread in series else 0
        assert shown <= rank.returned(thread) + 1
        tally.lost += max(0, rank.returned(thread) - shown)
    for each in series.values():
        tally.lost += each.last - each.first + 1 - each.count
        tally.checked += each.count


@pytest.mark.parametrize("kills", [200, pytest.param(1000, marks=pytest.mark.slow)])
def test_a_kill_at_any_moment_loses_nothing(kills, tracer, mount, source, spawn, tmp_path, tally):
    chance = random.Random(kills)
    view = mount(source)
    for number in range(kills):
        threads = chance.randint(1, 8)
        pause, longest = chance.choice([(0, 0.002), (1e-6, 0.03), (1e-3, 0.03)])
        rank = tracer(source, number, kills)
        path = view.path / f"rank{number}.jsonl"
        wait_for(lambda: run("test", "-e", path, check=False).returncode == 0)
        copies = [tmp_path / "first", tmp_path / "second"]
        followers = []
        for copy in copies:
            with copy.open("wb") as output:
                followers.append(spawn("tail", "-fc+1", "-s0.002", path, stdout=output))

        rank.send("flood", threads, int(pause * 1e9))
        if chance.random() < 0.9:  # the other kills fall while the threads start
            rank.answer()
        time.sleep(chance.uniform(0, longest))
        rank.kill()
        tally.faults += 1
        series = read_ticks([*Cat(source).command, path.name])
        assert all(each.first == 0 for each in series.values())
        count_lost(rank, threads, series, tally)

        for follower in followers:
            follower.kill()
            follower.wait(30)
        if number % 10 == 0:
            run(RANKFS, "--seal", source)
        wait_for(lambda: read_ticks(["cat", path]) == series)
        read_ticks(["cat", path], copies)
        rank.destroy()
    assert set(view.states()) == {"dead"}


@pytest.mark.parametrize("network", [False, True], ids=["local", "network"])
def test_a_kill_in_any_step_of_a_rotation_loses_nothing(network, tracer, tmp_path, tally):
    for step in range(1, 21):
        source = tmp_path / str(step)
        rank = tracer(env={"RANKFS_MAX_SIZE": "64K"})
        if network:
            rank.fault("network")
        assert rank.open(source, 0, 1) == 0
        rank.events(1)
        rank.send("fault", "kill", step)
        rank.send("flood", 1, 0)
        assert rank.process.wait(60) == -signal.SIGKILL
        tally.faults += 1

        view = Cat(source)
        names = sorted((name for name in view.text(".").split() if "jsonl" in name), reverse=True)
        series = read_ticks([*view.command, *names])
        count_lost(rank, 1, series, tally)
        [status] = view.ranks()
        assert (status["state"], status["note"]) == ("dead", "")
        assert (status["expired"], status["events"]) == (series[0].first, series[0].count)
        run(RANKFS, "--seal", source)
        assert read_ticks([*view.command, *names]) == series


@pytest.mark.parametrize("reopened", [False, True])
def test_events_that_never_left_their_ring_keep_their_types(reopened, tracer, source, tmp_path):
    rank = tracer(tmp_path / "earlier" if reopened else source)
    if reopened:
        rank.define("last", "words:str")
        assert rank.close() == rank.open(source, 0, 1) == 0
    rank.fault("hang")
    rank.instant(rank.define("last", "words:str"), "help")
    rank.end_process("abort")
    [event] = Cat(source).events(0)
    assert (event["name"], event["args"], event["tid"]) == ("last", {"words": "help"}, rank.pid)


def read_files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def files_of_rank(source):
    """The paths of a run's files, and of the spool on this host."""
    return [*(source / "run").iterdir(), *Path(os.environ["RANKFS_SPOOL_DIR"]).glob("*.spool")]


def read_rank(source):
    return {path: path.read_bytes() for path in files_of_rank(source)}


def overwrite(path, contents):
    """A spool is read-only, and sealing removes it."""
    path.unlink(missing_ok=True)
    path.write_bytes(contents)


def look(source):
    """The bytes of rank 0, and its row of status or None."""
    result = run(*Cat(source).command, "status.json", "rank0.jsonl", check=False, text=False)
    assert result.returncode in (0, 1), result.stderr
    status, end = json.JSONDecoder().raw_decode(result.stdout.decode())
    lines = result.stdout.decode()[end:].lstrip("\n")
    assert status["ranks"] or status["ignored"]
    return lines, status["ranks"][0] if status["ranks"] else None


def lose_power(chance, synced, latest, safe):
    """One file as a power loss may leave it, where its first `safe` bytes cannot change."""
    used = len(latest.rstrip(b"\0"))
    near_data = [at for at in range(safe, used, 16) if any(latest[at : at + 16])]
    point = min(chance.choice(near_data or [safe]) + chance.randrange(16), len(latest))
    sector = max(safe, point // 512 * 512)
    return chance.choice(
        [
            latest,
            synced,
            latest[:point],
            latest[:point].ljust(len(latest), b"\0"),
            (latest[:sector] + bytes(512) + latest[sector + 512 :])[: len(latest)],
        ]
    )


def check_power_loss(source, everything, synced_events, tally):
    """Gives the lines that are left, which must begin `everything` and hold all that was synced."""
    lines, status = look(source)
    count = lines.count("\n")
    assert everything.startswith(lines) and status["events"] == count
    assert status["state"] == "dead" or (status["state"] == "error" and status["note"])
    tally.faults += 1
    tally.checked += count
    tally.lost += max(0, synced_events - count)
    tally.given_up += everything.count("\n") - count
    return lines


@pytest.mark.parametrize("losses", [150, pytest.param(3000, marks=pytest.mark.slow)])
def test_a_power_loss_keeps_what_was_synced(losses, tracer, source, tally):
    rank = tracer(source)
    folder = source / "run"
    rank.events(300)
    assert rank.sync() == 0
    rank.fault("hang_sync")
    synced = read_rank(source)
    for total in range(400, 900, 100):
        rank.events(100)
        wait_for(lambda: len(Cat(source).events(0)) == total)
    rank.fault("eio")
    rank.events(100)
    rank.kill()
    latest = read_rank(source)
    everything, _ = look(source)
    assert everything.count("\n") == 900

    chance = random.Random(losses)
    safe = {".log": len(synced[folder / "rank0.0.log"]), ".ranks": slots(source)[0].offset + SEAL, ".spool": 64}
    for _ in range(losses):
        for path in [path for path in latest if path.suffix in safe]:
            overwrite(path, lose_power(chance, synced[path], latest[path], safe[path.suffix]))
        lines = check_power_loss(source, everything, 300, tally)
        if chance.random() < 0.3:
            run(RANKFS, "--seal", source)
            assert look(source)[0] == lines


def mix_sectors(chance, synced, latest):
    """A file that is rewritten in place may keep any of the sectors that it has had since its last sync."""
    old, share = synced.ljust(len(latest), b"\0"), chance.choice([0.1, 0.5, 0.9])
    mixed = b"".join((old if chance.random() < share else latest)[at : at + 512] for at in range(0, len(latest), 512))
    return mixed[: chance.choice([len(latest), chance.randint(len(synced), len(latest))])]


@pytest.mark.parametrize("losses", [100, pytest.param(2000, marks=pytest.mark.slow)])
def test_a_power_loss_keeps_what_was_synced_to_a_log_in_the_hosts_file(losses, tracer, source, tally):
    rank = tracer(source, env={"RANKFS_RECORD": "recent"})
    run(RANKFS_CAT, "--set", "record=all", source)
    wait_for(lambda: Cat(source).text("control/applied") == "1/1\n")
    rank.events(300)
    assert rank.sync() == 0
    rank.fault("hang_sync")
    [path] = source.glob("run/*.ranks")
    synced = path.read_bytes()
    for total in range(1000, 4500, 700):
        rank.events(700)
        wait_for(lambda: len(Cat(source).events(0)) == total)
    rank.kill()
    everything, _ = look(source)
    latest = path.read_bytes()
    assert len(latest) > len(synced) and not list(source.glob("run/*.log"))
    for spool in Path(os.environ["RANKFS_SPOOL_DIR"]).glob("*.spool"):
        spool.unlink()

    chance = random.Random(losses)
    for _ in range(losses):
        overwrite(path, mix_sectors(chance, synced, latest))
        check_power_loss(source, everything, 300, tally)


@pytest.mark.parametrize(
    "ending, record",
    [
        ("closed", "all"),
        pytest.param("killed", "all", marks=pytest.mark.slow),
        pytest.param("closed", "recent", marks=pytest.mark.slow),
    ],
)
def test_any_flipped_byte_leaves_a_true_prefix_and_is_reported(ending, record, tracer, source, tally):
    rank = tracer(source, env={"RANKFS_RECORD": record})
    kind = rank.define("step", "n:int loss:float phase:str")
    for n in range(3):
        rank.begin(kind, n, n / 3, "train")
        rank.end(kind)
        rank.sync()
    if ending == "closed":
        rank.close()
    else:
        rank.fault("hang")
        rank.instant(rank.define("last", "words:str"), "help")
        rank.kill()
    everything, _ = look(source)
    assert everything.count("\n") == (6 if ending == "closed" else 7)

    for path, contents in read_rank(source).items():
        name = path.name
        overwrite(path, contents)
        with path.open("r+b", buffering=0) as file:
            for at, byte in enumerate(contents):
                if name.endswith((".spool", ".ranks")) and not any(contents[at & ~7 : (at & ~7) + 8]):
                    continue
                file.seek(at)
                file.write(bytes([byte ^ 0xFF]))
                lines, status = look(source)
                file.seek(at)
                file.write(bytes([byte]))

                assert everything.startswith(lines) and lines[-1:] in ("", "\n"), (name, at)
                if status and lines != everything:
                    assert status["note"], (name, at)
                    assert status["state"] == "error" or ending == "killed", (name, at)
                tally.faults += 1
                tally.checked += lines.count("\n")
                tally.given_up += everything.count("\n") - lines.count("\n")


def test_the_next_job_on_a_host_seals_what_a_kill_left_there(tracer, source, tmp_path):
    spools = tmp_path / "spools"
    spools.mkdir()

    def start(folder):
        rank = tracer(env={"RANKFS_SPOOL_DIR": str(spools)})
        rank.fault("network")
        assert rank.open(folder, 0, 1) == 0
        return rank

    killed, deleted = start(source), start(tmp_path / "deleted")
    # Each looks for orphans as it starts, and must have done so before there are any.
    wait_for(lambda: "rankfs-seal" not in run("ps", "-Lo", "comm", killed.pid, deleted.pid).stdout)
    killed.fault("hang")
    killed.events(100)
    killed.kill()
    deleted.kill()
    shutil.rmtree(tmp_path / "deleted")
    assert [path.stat().st_mode & 0o777 for path in spools.glob("*.spool")] == [0o400, 0o400]
    kept = [Path("/var/tmp", path.name).with_suffix(".kept") for path in spools.glob("*.spool")]

    following = start(tmp_path / "next")
    wait_for(lambda: sorted(path.suffix for path in spools.iterdir()) == [".board", ".spool"])
    for path in kept:
        path.unlink(missing_ok=True)
    assert following.close() == 0 and not list(spools.iterdir())
    assert read_ticks([*Cat(source).command, "rank0.jsonl"]) == {0: whole(100)}
    assert Cat(source).states() == ["dead"]


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_a_spool_of_another_owner_serves_only_the_run_that_it_names(tracer, source, tmp_path):
    rank = tracer()
    rank.fault("network")
    assert rank.open(source, 0, 1) == 0
    rank.fault("hang")
    rank.events(100)
    rank.kill()
    copy = shutil.copytree(source, tmp_path / "copy")
    for folder in source, copy:
        os.chown(next(folder.glob("run/*.ranks")), 65534, 65534)  # as a server that squashes root does

    before = read_files(copy / "run")
    assert run(RANKFS, "--seal", copy, check=False).returncode == 1
    assert Cat(copy).events(0) == [] and read_files(copy / "run") == before
    run(RANKFS, "--seal", source)
    assert read_ticks([*Cat(source).command, "rank0.jsonl"]) == {0: whole(100)}
