"""Writes Chakra traces byte by byte, without the schema that reads them."""

COMPUTE, SEND, RECEIVE, COLLECTIVE = 4, 5, 6, 7


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def node(number, kind=COMPUTE, us=0, data=(), control=(), name="work", **attributes):
    parts = [field(1, number), field(2, name.encode()), field(3, kind), field(7, us)]
    parts += [field(n, b"".join(map(varint, ids))) for n, ids in ((4, control), (5, data)) if ids]
    for key, value in attributes.items():
        own = field(29, value.encode()) if isinstance(value, str) else field(9, int(value))
        parts.append(field(10, field(1, key.encode()) + own))
    return b"".join(parts)


def write_graphs(folder, *ranks):
    folder.mkdir(exist_ok=True)
    for rank, nodes in enumerate(ranks):
        messages = [field(1, b"0.0.4"), *nodes]
        (folder / f"job.{rank}.et").write_bytes(b"".join(varint(len(m)) + m for m in messages))
    return folder


def pipeline(folder):
    """Rank 0 computes two things at once and sends; rank 1 receives and computes; both reduce."""
    reduce = {"kind": COLLECTIVE, "comm_type": 0, "comm_size": 8192}
    return write_graphs(
        folder,
        [node(1, us=10, stream=1), node(2, us=7, stream=2),
         node(3, SEND, data=[1, 2], comm_size=4096, comm_dst=1), node(4, data=[3], **reduce)],
        [node(9, control=[8], **reduce), node(8, us=5, data=[7]),
         node(7, RECEIVE, comm_size=4096, comm_src=0)],
    )  # fmt: skip
