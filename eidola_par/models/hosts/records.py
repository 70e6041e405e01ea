"""The records of the host side.

A train with a negative `flow` is *staged*. On its way to a host, the flow holds its final target;
from the last host, it is a doorbell and holds the bytes to fetch. Other trains to a host carry their
address there.
"""

from eidola_par.engine.state import words

ADDRESS_GRAIN_BYTES = 64
TARGET_BITS = 18
CACHE_BLOCK_BYTES, CACHE_WAYS = 512, 8

# Beside each eidolon: the engine that issues its reads in order, and what a host is busy with.
ENGINE = words(
    "tags", "free_tags", "request_bytes", "first", "last", "asking", "queued_bytes", "arrived_bytes",
    "asked_bytes", "peer_id", "trip_ps", "probe_bytes", "probe_ps", "ready_ps", "has_timer",
    "is_host", "is_socket", "first_line", "accesses", "ordered_ps", "cpu_free_ps",
)  # fmt: skip
# Of a TLB or the cache. A page walker is a line too, of which only `ready_ps` counts.
LINE = words("key", "used", "ready_ps")
HOSTING = words(
    "gpus", "stages_locally", "bounces", "chunk_bytes", "far_payload_bytes", "copy_kib_ps",
    "message_ps", "page_bytes", "micro_tlb", "tlb", "ways", "micro_ps", "tlb_ps", "walkers",
    "walk_reads", "cache_sets", "cache_ps",
)  # fmt: skip
