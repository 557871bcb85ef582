"""Writes and reads PaRSEC profiles, with none of rankfs's code."""

import ctypes
import struct
from dataclasses import dataclass

MAGIC = b"#PARSEC BINARY PROFILE \f"
HEADER = "q32sqi128siqi4xqiiq"
BLOCK = "qqqB"
EVENT = "HHIQQ"
BLOCK_DATA = 25
EVENTS, DICTIONARY, THREADS, INFOS = 1, 2, 3, 4


@dataclass
class Event:
    key: int  # twice its place in the dictionary, plus one if it ends an interval
    time: int
    id: int = 0
    payload: bytes = b""
    taskpool: int = 1


def write_profile(types, threads, order="<", rank=0, block_size=512):
    """`types` are (name, convertor, payload size), from number 0; `threads` are lists of events."""
    blocks = [b""]

    def chain(kind, records):
        groups = [[]]
        for record in records:
            if BLOCK_DATA + sum(map(len, groups[-1])) + len(record) > block_size:
                groups.append([])
            groups[-1].append(record)
        following = -1
        for group in reversed(groups):  # so that links point backwards
            offset = len(blocks) * block_size
            blocks.append(
                struct.pack(order + BLOCK, offset, following, len(group), kind) + b"".join(group)
            )
            following = offset
        return following

    def event(each):
        fields = each.key, bool(each.payload), each.taskpool, each.id, each.time
        return struct.pack(order + EVENT, *fields) + each.payload

    entries = [
        struct.pack(order + "64s128sii", name.encode(), b"", len(text), size)
        + text.encode()
        + bytes(3)
        for name, text, size in types
    ]
    dictionary = chain(DICTIONARY, entries)
    table = [
        struct.pack(
            order + "8xQ128sqi",
            len(events),
            b"worker %d" % number,
            chain(EVENTS, map(event, events)),
            0,
        )
        for number, events in enumerate(threads)
    ]
    tables = len(types), dictionary, 0, -1, rank, len(threads), chain(THREADS, table)
    blocks[0] = struct.pack(
        order + HEADER, 0, MAGIC, 0x0123456789ABCDEF, block_size, b"test", *tables
    )
    return b"".join(block.ljust(block_size, b"\0") for block in blocks)


def payload_type(convertor):
    """The C compiler's layout of the fields."""
    fields = [field.rstrip("}").split("{") for field in convertor.split(";") if field]
    members = [(name, getattr(ctypes, "c_" + kind.removesuffix("_t"))) for name, kind in fields]
    return type("Payload", (ctypes.Structure,), {"_fields_": members})


def read_profile(data):
    """The lines that a finished little-endian profile should give."""
    _, _, _, _, _, _, dictionary, _, _, rank, _, threads = struct.unpack_from("<" + HEADER, data)

    def records(block, read):
        while block != -1:
            _, following, count, _ = struct.unpack_from("<" + BLOCK, data, block)
            position = block + BLOCK_DATA
            for _ in range(count):
                record, position = read(position)
                yield record
            block = following

    def read_type(position):
        name, _, length, size = struct.unpack_from("<64s128sii", data, position)
        convertor = data[position + 200 :][:length].decode()
        return (
            name.split(b"\0")[0].decode(),
            payload_type(convertor),
            size,
        ), position + 203 + length

    def read_thread(position):
        first_block, infos = struct.unpack_from("<qi", data, position + 144)
        position += 156
        for _ in range(infos):
            position += 11 + sum(struct.unpack_from("<ii", data, position))
        return first_block, position

    def read_event(position):
        key, flags, taskpool, number, time = struct.unpack_from("<" + EVENT, data, position)
        name, layout, size = types[key // 2]
        args = {"event_id": number, "taskpool": taskpool, "flags": flags}
        if flags & 1:
            payload = layout.from_buffer_copy(data, position + 24)
            args |= {field: getattr(payload, field) for field, _ in layout._fields_}
        line = {"ts": time, "rank": rank, "ph": "BE"[key % 2], "name": name, "args": args}
        return line, position + 24 + size * (flags & 1)

    types = list(records(dictionary, read_type))
    return [
        line | {"tid": tid}
        for tid, first_block in enumerate(records(threads, read_thread))
        for line in records(first_block, read_event)
    ]
