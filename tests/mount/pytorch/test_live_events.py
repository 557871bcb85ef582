"""The ranks and rank files of live PyTorch jobs."""

import pytest
from harness import Cat, mentions_rankfs, wait_for
from host_files import traced_ranks
from pytorch_jobs import GLOO, each_backend, finish, marked_line, start
from verdicts import verdict

# What every_call.py does on the default group: name, bytes, dtype and root.
COLLECTIVES = [
    ("barrier", None, None, None),
    ("broadcast", 2 * 8, "int64", 1),
    ("reduce", 3 * 8, "float64", 2),
    ("all_reduce", 4 * 2, "bfloat16", None),
    ("all_reduce", 5 * 4, "float32", None),
    ("gather", 6 * 4, "float32", 1),
    ("all_gather", 7 * 4, "float32", None),
    ("all_gather", 8 * 4, "float32", None),
    ("scatter", 9 * 4, "float32", 2),
    ("reduce_scatter", 30 * 4, "float32", None),
    ("reduce_scatter", 33 * 4, "float32", None),
    ("all_to_all", 12 * 4, "float32", None),
    ("monitored_barrier", None, None, None),
    ("all_reduce", 13 * 4, "float32", None),
    ("barrier", None, None, None),
]


def operations(view, rank, group, *keys):
    """The name and those args of each operation on the group that was not refused at once."""
    events = [each for each in view.events(rank) if each["name"].startswith("gloo:")]
    return [
        (begin["name"].removeprefix("gloo:"), *map(begin["args"].get, keys))
        for begin, end in zip(events[::2], events[1::2])
        if begin["args"]["group"] == group and "error" not in end.get("args", {})
    ]


@each_backend(*GLOO, quick=["gloo", "gloo-by-hooks"])
def test_every_call_has_its_group_number_size_and_type(source, backend):
    result = finish(source, 3, "every_call.py", backend=backend)
    view = Cat(source)
    if backend != "gloo-by-hooks":
        assert not mentions_rankfs(result.stderr)
    else:
        assert result.stderr.count("rankfs: ") == 1
        assert "rankfs: PyTorch 2.99.0: cannot see all waits for gloo" in result.stderr
    assert view.states() == ["complete"] * 3
    assert len(view.json("runs.json")["runs"]) == 1
    for rank in range(3):
        assert operations(view, rank, "default", "bytes", "dtype", "root") == COLLECTIVES
        numbers = [number for _, number in operations(view, rank, "default", "sequence")]
        assert numbers == list(range(1, len(COLLECTIVES) + 1))
        assert not [each for each in view.events(rank) if each["name"] == "unseen"]

    keys = ['pair "b"', "sequence", "bytes", "peer", "tag", "root"]
    tag = 5 if backend != "gloo-by-hooks" else 0  # PyTorch's own hooks give none
    broadcast = ("broadcast", 1, 64, None, None, 2)
    assert operations(view, 0, *keys) == []
    assert operations(view, 1, *keys) == [("send", 1, 56, 2, tag, None), ("send", 2, 60, 2, 0, None), broadcast]
    assert operations(view, 2, *keys) == [("recv", 1, 56, 1, tag, None), ("recv", 2, 60, -1, 0, None), broadcast]
    waits = [each.get("args") for each in view.events(2) if (each["name"], each["ph"]) == ("wait", "E")]
    assert {"peer": 1} in waits

    assert view.text("traffic.csv") == "from,to,messages,bytes\n1,2,2,116\n"
    site = marked_line("every_call.py", "reduce")
    (row,) = (each for each in view.json("profile.json")["calls"] if each["site"] == site)
    assert (row["name"], row["count"], row["bytes"]) == ("gloo:reduce", 3, 3 * 24)
    assert verdict(view)[0] == "ok"


@each_backend(*GLOO)
def test_a_call_counts_at_the_users_line_whoever_makes_it(source, tmp_path, backend):
    finish(source, 1, "sites.py", tmp_path / "site-packages", backend=backend)
    calls = Cat(source).json("profile.json")["calls"]
    assert {each["bytes"]: each["site"] for each in calls if each["name"] == "gloo:all_reduce"} == {
        4: marked_line("sites.py", "deep"),
        8: "trainer.py:3",
        12: marked_line("sites.py", "thread"),
        16: marked_line("sites.py", "backward"),
    }


def test_a_running_job_shows_ddps_buckets_and_obeys_the_control_files(source, mount):
    with start(source, 4, "train.py", "loader", options=["-t", "0"]):
        wait_for(lambda: 3 in traced_ranks(source), timeout=120)
        view = mount(source)

        def buckets():
            return operations(view, 0, "default", "bytes", "dtype").count(("all_reduce", 65 * 64 * 4, "float32"))

        wait_for(lambda: buckets() == 6 and view.events(0)[-1]["name"] == "wait", timeout=120)
        assert view.states() == ["running"] * 4
        view.write("control/progress_timeout", 0.5)
        wait_for(lambda: view.states()[0] == "stalled" and "rank0.txt" in view.list("dumps"))
        line = marked_line("train.py", "backward")
        wait_for(lambda: line in view.text("dumps/rank0.txt"))
        assert "gloo:all_reduce" in view.text("dumps/rank0.txt")
        wait_for(lambda: marked_line("train.py", "loader") in view.text("stacks"))


@pytest.mark.slow
def test_an_elastic_restart_is_a_new_run(source):
    finish(source, 2, "restart.py", launcher="torchrun", flags=["--max-restarts=1"])
    runs = [each["run"] for each in Cat(source).json("runs.json")["runs"]]
    verdicts = [verdict(Cat(source, f"run={name}"))[0] for name in runs]
    assert sorted(verdicts) == ["crashed", "ok"]
