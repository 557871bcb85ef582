"""The answers that slow jobs must get, and how often they get them.

RANKFS_REPEATS says how many times each job runs. The default is once.
"""

import os
from dataclasses import dataclass

from harness import Cat

REPEATS = int(os.environ.get("RANKFS_REPEATS", 1))


@dataclass
class Answer:
    """A verdict with its costliest finding. What is None is not checked, but no `cause` means no finding."""

    verdict: str
    cause: str = None
    ranks: list = None
    site: str = None
    in_turn: bool = False
    share: tuple = None  # the least and the most of the run that the finding costs
    since: tuple = None  # likewise where it begins, if that is not at the start
    phrases: tuple = ()
    beside: str = None  # the cause of another finding, which may cost more

    def check(self, view):
        found, text = view.json("diagnosis.json"), view.text("diagnosis")
        assert found["verdict"] == self.verdict
        assert found["suspects"] == (self.ranks if self.verdict == "straggler" else [])
        assert found["cause"] == (None if self.verdict == "ok" else found["findings"][0]["cause"])
        assert [phrase for phrase in self.phrases if phrase not in text] == []
        if not self.cause:
            assert found["findings"] == []
            return
        first = next((each for each in found["findings"] if each["cause"] != self.beside), {})
        length = max(rank["seconds"] for rank in view.json("profile.json")["ranks"])
        assert [first.get(key) for key in ("cause", "ranks", "in_turn")] == [self.cause, self.ranks, self.in_turn]
        assert self.site in (None, first["site"])
        assert not self.share or self.share[0] <= first["seconds"] / length <= self.share[1]
        assert not self.since or self.since[0] <= (first["since"] or 0) / length <= self.since[1]


def count_answers(answer, folder, run_job, capsys):
    """Calls run_job(source) REPEATS times, and prints how many of the runs got the answer.

    One in twenty may miss a finding. None may have a finding that is not there.
    """
    wrong = []
    for number in range(REPEATS):
        source = folder / f"source{number}"
        run_job(source)
        try:
            answer.check(Cat(source))
        except (AssertionError, IndexError):
            wrong.append(f"{source}:\n{Cat(source).text('diagnosis')}")
    with capsys.disabled():
        name = os.environ["PYTEST_CURRENT_TEST"].rpartition("::")[2].split()[0]
        print(f"\n{name}: {REPEATS - len(wrong)} of {REPEATS} right", *wrong, sep="\n", end=" ")
    assert len(wrong) <= (REPEATS // 20 if answer.cause else 0)
