"""Reads and awaits a running job's diagnosis."""

import re
import time

TIMEOUT_OPTION = ["-t", "0.2"]


def outcome(found):
    """The verdict, cause and suspects, without what depends on the load of the tests' machine.

    Tests run more ranks than there are processors, side by side, so any job may truly be short of
    them. test_findings.py checks the causes of slowness.
    """
    if (found["verdict"], found["cause"]) == ("slow", "shared-processor"):
        return "ok", None, []
    return found["verdict"], None if found["verdict"] == "straggler" else found["cause"], found["suspects"]


def verdict(view):
    return outcome(view.json("diagnosis.json"))


def told_verdicts(log):
    """The verdicts of the diagnoses that rankfs-run has printed in a job's standard error."""
    return re.findall(r"^(deadlock|waiting|stuck|crashed|failed|straggler|slow|unknown|ok): ", log, re.M)


def watch(view, until, never=(), patience=45):
    """Reads the verdict again and again, up to the first for which until(verdict) is true."""
    deadline = time.monotonic() + patience
    while True:
        found = view.json("diagnosis.json")
        assert found["verdict"] not in never, found
        if until(outcome(found)):
            return
        assert time.monotonic() < deadline, view.text("diagnosis") + view.text("status")
        time.sleep(0.03)


def await_verdict(view, expected, busy=(), never=()):
    """Waits until all ranks but the `busy` ones have come to rest, with that verdict."""

    def is_reached(found):
        if found != expected:
            return False
        states = [state for rank, state in enumerate(view.states()) if rank not in busy]
        return set(states) <= {"stalled", "complete"} and verdict(view) == expected

    watch(view, is_reached, never)


def await_end(view, job):
    """Gives the result of a correct job, which is never called deadlocked or crashed."""
    watch(view, lambda _: job.process.poll() is not None, ["deadlock", "crashed"], patience=300)
    result = job.wait()
    assert result.returncode == 0, result.stderr
    return result
