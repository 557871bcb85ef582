"""The benchmark's hang, at a size that a test can afford."""

import re

from harness import BUILD, Cat, run


def test_the_text_is_as_short_for_many_ranks_as_for_few(source):
    run(BUILD / "tests/bench/make_job", source, 100, "hang")
    view = Cat(source)
    assert re.sub(r" at simulated_rank\.c:\d+|, for .*", "", view.text("diagnosis")).splitlines() == [
        "deadlock: tag mismatch between ranks 0 and 1",
        "rank 1 waits in MPI_Recv for tag 8 from rank 0",
        "rank 0 sent it tag 7, which was never received",
        "ranks 0 and 2-99 wait in MPI_Allreduce for rank 1",
        "ranks 0-99 died or were killed; the files do not show which was first",
    ]
    assert [wait["on"] for wait in view.json("diagnosis.json")["waits"]] == [[1], [0]] + [[1]] * 98
