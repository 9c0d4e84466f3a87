"""Captures as people's tools write them, of the exchanges that the tests make in memory."""

import struct

from quiclab.record import ENTRY, Fate

ETHERNET, RAW, PPP, COOKED, COOKED_2 = 1, 101, 9, 113, 276


def seen_at(end, link):
    """The moments and frames of a link's record, as its client or its server had them."""
    found = []
    for each in link.entries:
        entered, _, _, left, size, is_down, fate, _ = ENTRY.unpack_from(each)
        is_own = is_down == (end == "server")
        if is_own or fate == Fate.DELIVERED:
            found.append(((entered if is_own else left) / 1e9, each[ENTRY.size :][:size]))
    return sorted(found, key=lambda each: each[0])


def on_link(kind, frame):
    headers = {
        RAW: b"",
        PPP: b"\0\x21",
        COOKED: bytes(14) + b"\x08\0",
        COOKED_2: b"\x08" + bytes(19),
    }
    return frame if kind == ETHERNET else headers[kind] + frame[14:]


def pcap(frames, kind=ETHERNET, order="<", per_second=10**6, snap=1 << 18):
    magic = 0xA1B2C3D4 if per_second == 10**6 else 0xA1B23C4D
    parts = [struct.pack(f"{order}IHH8xII", magic, 2, 4, snap, kind)]
    for at_s, frame in frames:
        whole, moment = on_link(kind, frame), divmod(round(at_s * per_second), per_second)
        parts += struct.pack(f"{order}4I", *moment, len(whole[:snap]), len(whole)), whole[:snap]
    return b"".join(parts)


def pcapng(frames, keys="", order="<"):
    """On the second of two interfaces, which counts nanoseconds."""

    def block(kind, body):
        size = struct.pack(f"{order}I", 12 + len(body) + -len(body) % 4)
        return struct.pack(f"{order}I", kind) + size + body + bytes(-len(body) % 4) + size

    parts = [
        block(0x0A0D0D0A, struct.pack(f"{order}IHHq", 0x1A2B3C4D, 1, 0, -1)),
        block(1, struct.pack(f"{order}HxxI", RAW, 0)),
        block(1, struct.pack(f"{order}HxxIHHB7x", ETHERNET, 0, 9, 1, 9)),
        block(10, struct.pack(f"{order}II", 0x544C534B, len(keys)) + keys.encode()),
    ]
    for at_s, frame in frames:
        moment = divmod(round(at_s * 1e9), 1 << 32)
        parts.append(
            block(6, struct.pack(f"{order}5I", 1, *moment, len(frame), len(frame)) + frame)
        )
    return b"".join(parts)


def offloaded(frames):
    """Each run of the server's datagrams or segments with data as one, as before a network card."""
    joined = []
    for at_s, frame in frames:
        start = 54 if frame[23] == 6 else 42
        is_bulk = frame[34:36] == (443).to_bytes(2) and len(frame) > 1000
        is_bulk &= start == 54 or frame[start] < 0x80
        if is_bulk and joined and joined[-1][2] and at_s - joined[-1][0] < 1e-4:
            joined[-1][1] += frame[start:]
            joined[-1][1][16:18] = (len(joined[-1][1]) - 14).to_bytes(2)
        else:
            joined.append([at_s, bytearray(frame), is_bulk])
    return [(at_s, bytes(frame)) for at_s, frame, _ in joined]
