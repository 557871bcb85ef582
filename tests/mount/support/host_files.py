"""Reads the files that a host's ranks share, as man rankfs-format describes them."""

import struct
from dataclasses import dataclass
from pathlib import Path

from harness import run_files

UNIT, SLOT_SIZE, HEAD_SIZE, ANNOUNCED = 1024, 2048, 16384, 2
HEARTBEAT, SEAL, TABLES = 704, 1024, 1152
TABLES_OF = {"log": [0, 1], "dumps": [2, 3], "stacks": [4, 5], "crash": [6]}


@dataclass
class Slot:
    path: Path
    entry: int  # these two are offsets in the file
    offset: int
    rank: int
    provisional: bool

    def read(self, at=0, size=SLOT_SIZE):
        with self.path.open("rb") as file:
            file.seek(self.offset + at)
            return file.read(size).ljust(size, b"\0")

    def write(self, at, data):
        with self.path.open("r+b") as file:
            file.seek(self.offset + at)
            file.write(data)

    def pieces(self, kind):
        """The offset and size of each piece of its newest file of that kind."""
        tables = [struct.unpack("<16xQI25I", self.read(TABLES + 128 * n, 128)) for n in TABLES_OF[kind]]
        size, number, *units = max(tables, key=lambda table: table[1])
        starts = [2048 * (2**n - 1) for n in range(len(units))]
        return [
            (unit * UNIT, min(start + 2048, size - start))
            for unit, start in zip(units, starts)
            if number and start < size
        ]

    def contents(self, kind):
        whole = self.path.read_bytes()
        return b"".join(whole[offset : offset + size] for offset, size in self.pieces(kind))


def slots(source):
    """The announced slots of all of SOURCE's runs, by rank."""
    found = []
    for path in run_files(source, "host-*.ranks"):
        try:
            with path.open("rb") as file:
                head = file.read(HEAD_SIZE).ljust(HEAD_SIZE, b"\0")
        except FileNotFoundError:  # the run of a provisional trace has gone with it
            continue
        for entry in range(64, HEAD_SIZE, 16):
            state, provisional, rank, unit = struct.unpack_from("<4xB?2xiI", head, entry)
            if state == ANNOUNCED:
                found.append(Slot(path, entry, unit * UNIT, rank, provisional))
    return sorted(found, key=lambda slot: (slot.rank, slot.provisional))


def traced_ranks(source):
    """The ranks that have a trace, once for each run."""
    return sorted(rank for _, rank in {(slot.path.parent, slot.rank) for slot in slots(source)})


def ranks_with(source, kind):
    return [slot.rank for slot in slots(source) if slot.pieces(kind)]
