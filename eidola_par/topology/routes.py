"""The arithmetic of routes and framing.

These functions work on integers and on arrays alike. The planner calls them on arrays and the
models compile them, so the two cannot disagree. No product passes 2^63.
"""

from typing import Any

_MASK = (1 << 31) - 1
LAYER = 1 << 24  # addresses in each


def mix(left: Any, right: Any) -> Any:
    """A 31-bit hash of two non-negative integers."""
    value = ((left & _MASK) * 0x4F1BBCDD + (right & _MASK) + 0x3C6EF372) & _MASK
    value = ((value ^ (value >> 16)) * 0x7FEB352D) & _MASK
    value = ((value ^ (value >> 15)) * 0x46CA68B5) & _MASK
    return value ^ (value >> 16)


def layer_of(view: Any, is_far: Any, draw: Any) -> Any:
    """Which of a node's layers a draw picks, within its own fabric or beyond."""
    first = view["layer"] + is_far * (view["far_layer"] - view["layer"])
    return first + draw % (view["layers"] + is_far * (view["far_layers"] - view["layers"]))


def choice_of(rule: Any, address: Any, draw: Any) -> Any:
    """The index in `choices` of the link that a rule gives, for a 31-bit draw."""
    # The masks change nothing, but allow a short division, which is faster.
    run = ((address - rule["origin"]) & _MASK) // (rule["stride"] & _MASK)
    return rule["choice"] + run * rule["width"] + ((draw * rule["width"]) >> 31)


def wire_bytes(link: Any, payload_bytes: Any) -> Any:
    """A packet's size on a link. One that exceeds the link's payload pays a header a piece."""
    pieces = (payload_bytes + (payload_bytes == 0) - 1) // link["payload_bytes"] + 1
    flits = (payload_bytes + pieces * link["header_bytes"] - 1) // link["flit_bytes"] + 1
    return flits * link["flit_bytes"]
