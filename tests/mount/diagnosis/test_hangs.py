"""Real hangs on both MPIs: the verdict, cause and suspects, live and after kill -9."""

import re

import pytest
from harness import Cat, wait_for
from mpi_jobs import each_mpi, site_of
from verdicts import TIMEOUT_OPTION, await_verdict, verdict

# A scenario, its number of ranks, its cause and its suspects.
MESSAGES = [
    ("receives_head_to_head", 2, "cycle", [0, 1]),
    ("large_sends_head_to_head", 2, "cycle", [0, 1]),
    ("synchronous_ring", 8, "cycle", [0, 1, 2, 3, 4, 5, 6, 7]),
    ("cycle_with_a_queue", 5, "cycle", [1, 2]),
    ("receive_from_self", 2, "cycle", [1]),
    ("wildcards_everywhere", 3, "cycle", [0, 1, 2]),
    ("waitany_on_those_that_wait", 4, "cycle", [0, 1, 2]),
    ("persistent_receives_first", 2, "cycle", [0, 1]),
    ("threads_that_all_wait", 2, "cycle", [0, 1]),
    ("wrong_tag", 4, "tag-mismatch", [0, 1]),
    ("wrong_tag_on_a_large_message", 3, "tag-mismatch", [0, 2]),
    ("wrong_tag_in_a_halo_exchange", 8, "tag-mismatch", [5, 6]),
    ("wrong_tag_among_thousands", 2, "tag-mismatch", [0, 1]),
    ("wrong_tag_for_a_wildcard", 3, "tag-mismatch", [0, 2]),
    ("wrong_tag_in_a_reversed_half", 4, "tag-mismatch", [1, 3]),
    ("wrong_tag_in_a_matched_probe", 2, "tag-mismatch", [0, 1]),
    ("message_on_a_copy", 2, "comm-mismatch", [0, 1]),
    ("receive_on_a_split", 4, "comm-mismatch", [2, 3]),
    ("no_send", 3, "missing-send", [0]),
    ("no_send_on_a_freed_communicator", 2, "missing-send", [1]),
    ("one_result_too_few", 3, "missing-send", [1, 2]),
    ("one_of_many_does_not_send", 5, "missing-send", [3]),
    ("no_send_across_a_bridge", 4, "missing-send", [3]),
    ("send_to_the_wrong_rank", 3, "missing-send", [0]),
    ("no_receive", 2, "missing-receive", [1]),
    ("one_receive_too_few", 3, "missing-receive", [2]),
    ("no_receive_for_a_buffered_send", 2, "missing-receive", [1]),
    ("buffered_send_left_to_finalize", 2, "missing-receive", [1]),
]
COLLECTIVES = [
    ("barrier_before_the_send", 4, "cycle", [1, 2]),
    ("nonblocking_barrier_before_the_receive", 3, "cycle", [0, 2]),
    ("pairs_in_a_circle", 4, "cycle", [0, 1, 2]),
    ("epochs_head_to_head", 2, "cycle", [0, 1]),
    ("skipped_barrier", 3, "missing-collective", [2]),
    ("root_alone_in_a_gather", 3, "missing-collective", [1, 2]),
    ("skipped_reduction", 4, "missing-collective", [3]),
    ("broadcast_without_its_root", 3, "missing-collective", [1]),
    ("one_step_too_few", 2, "missing-collective", [1]),
    ("skipped_in_one_half", 7, "missing-collective", [6]),
    ("skipped_nonblocking_sum", 2, "missing-collective", [0]),
    ("skipped_split", 3, "missing-collective", [2]),
    ("half_a_bridge", 2, "missing-collective", [0]),
    ("skipped_across_a_bridge", 4, "missing-collective", [3]),
    ("skipped_among_neighbours", 3, "missing-collective", [1]),
    ("skipped_fence", 2, "missing-collective", [1]),
    ("skipped_on_a_file", 2, "missing-collective", [1]),
    ("barrier_against_broadcast", 2, "collective-mismatch", [0, 1]),
    ("swapped_order", 2, "collective-mismatch", [0, 1]),
    ("blocking_against_nonblocking", 2, "collective-mismatch", [0, 1]),
    ("mismatch_in_one_half", 6, "collective-mismatch", [1, 3, 5]),
    ("empty_against_full", 2, "collective-mismatch", [0, 1]),
    ("fence_against_free", 2, "collective-mismatch", [0, 1]),
    ("each_its_own_root", 2, "root-mismatch", [0, 1]),
    ("nobody_is_the_root", 3, "root-mismatch", [0, 1, 2]),
    ("wrong_root_in_one_half", 4, "root-mismatch", [2, 3]),
    ("one_pair_disagrees_on_a_count", 3, "collective-mismatch", [0, 1, 2]),
    ("broadcast_on_a_copy", 2, "comm-mismatch", [0, 1]),
    ("barrier_on_a_copy", 3, "comm-mismatch", [0, 1, 2]),
]
POLLING = [
    ("probing_in_a_loop", 2, "cycle", [0, 1]),
    ("wrong_tag_in_a_test_loop", 2, "tag-mismatch", [0, 1]),
]
HANGS = [
    pytest.param(program, name, size, (kind, cause, suspects), id=name)
    for program, kind, rows in [
        ("hung_messages", "deadlock", MESSAGES),
        ("hung_collectives", "deadlock", COLLECTIVES),
        ("hung_messages", "waiting", POLLING),
    ]
    for name, size, cause, suspects in rows
]


@each_mpi
@pytest.mark.parametrize("program, name, size, expected", HANGS)
def test_a_hang_live_and_after_the_kill(mpi, source, mount, program, name, size, expected):
    view = mount(source)
    with mpi.start(source, size, program, name, options=TIMEOUT_OPTION, cwd=source.parent):
        await_verdict(view, expected, never=["crashed"])
    assert verdict(view) == expected, view.text("diagnosis")
    assert verdict(Cat(source)) == expected


@each_mpi
def test_the_words_of_a_hang_whose_timeout_never_fires(mpi, source):
    view = Cat(source)
    with mpi.start(source, 4, "hung_messages", "wrong_tag", options=["-l", "0"]):
        wait_for(lambda: len(view.json("diagnosis.json")["waits"]) == 4)
        assert view.states() == ["running"] * 4
    assert re.sub(r"for [\d.]+ m?s\n", "for 12 s\n", view.text("diagnosis")).splitlines() == [
        "deadlock: tag mismatch between ranks 0 and 1",
        f"rank 1 waits in MPI_Recv at {site_of('hung_messages.c', 'expects 8')} for tag 8 from rank 0, for 12 s",
        f"rank 0 sent it tag 7 at {site_of('hung_messages.c', 'sends 7')}, which was never received,"
        " and is in MPI_Finalize",
        "ranks 2 and 3 wait in MPI_Finalize for rank 1",
        "ranks 0-3 died or were killed; the files do not show which was first",
    ]
    waits = view.json("diagnosis.json")["waits"]
    assert waits[1] == {"rank": 1, "call": "MPI_Recv", "on": [0], "site": site_of("hung_messages.c", "expects 8")}
    assert [(wait["call"], wait["on"]) for wait in waits[2:]] == [("MPI_Finalize", [1])] * 2


@each_mpi
def test_a_rank_that_never_comes_is_the_suspect_after_the_kill_too(mpi, source):
    view, expected = Cat(source), ("waiting", None, [2])
    arguments = source, 4, "hung_messages", "endless_computation"
    with mpi.start(*arguments, options=TIMEOUT_OPTION, cwd=source.parent):
        await_verdict(view, expected, busy=[2], never=["deadlock"])
    assert verdict(view) == expected
