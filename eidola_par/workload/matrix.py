"""htsim's `.cm` connection matrices."""

import re
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

import numpy as np

from eidola_par.config.files import read_words
from eidola_par.config.units import LARGEST_BYTES, LONGEST_PS
from eidola_par.errors import InputError, suggest

# A trigger of 0 is none. A flow with a trigger starts on its `signals`-th signal.
_TRIGGER_KEYS = ("trigger", "send_done_trigger", "recv_done_trigger")
FLOW = np.dtype(
    [(n, "i8") for n in ("line", "source", "target", "id", "size", "start_ps", *_TRIGGER_KEYS)]
    + [("signals", "i8")]
)
_FLOW_KEYS = ("id", "start", "size", *_TRIGGER_KEYS)
_HEADER_KEYS = ("nodes", "connections", "triggers", "failures")
_UNSUPPORTED = {"prio": "priorities are", "failure": "link failures are"}
_START = re.compile(r"(\d{1,30}\.?\d{0,30}|\.\d{1,30})(e[+-]?\d\d?)?")


@dataclass
class _Trigger:
    line: int
    kind: str
    count: int
    waiters: int = 0


@dataclass
class _Reader:
    path: Path
    line: int = 0
    header: dict[str, int] = field(default_factory=dict)
    triggers: dict[int, _Trigger] = field(default_factory=dict)
    flows: list[tuple[int, ...]] = field(default_factory=list)

    def fault(self, cause: str, line: int | None = None) -> InputError:
        return InputError(cause, self.path, line or self.line)

    def whole(self, word: str, what: str, least: int = 0, most: int = (1 << 31) - 1) -> int:
        if not (word.isdecimal() and len(word) < 20 and least <= int(word) <= most):
            raise self.fault(f"{what} must be a whole number from {least} to {most}, not {word!r}")
        return int(word)

    def record(self, words: list[str]) -> None:
        for word in _UNSUPPORTED.keys() & words:
            raise self.fault(f"{_UNSUPPORTED[word]} not simulated; remove `{word}`")
        if "->" in words[0]:
            self.flow(words)
        elif len(words) > 1 and words[1].startswith("->"):
            self.flow([words[0] + words[1], *words[2:]])
        elif words[0] == "trigger":
            self.trigger(words)
        elif words[0] in _HEADER_KEYS and len(words) == 2:
            if words[0] in self.header:
                raise self.fault(f"{words[0]} is repeated")
            self.header[words[0]] = self.whole(words[1], words[0])
        else:
            raise self.fault("expected a flow like `0->1 start 0 size 4096`, a trigger or a count")

    def flow(self, words: list[str]) -> None:
        if words[0].endswith("->") and len(words) > 1:
            words = [words[0] + words[1], *words[2:]]
        source, _, target = words[0].partition("->")
        words = [word for word in words[1:] if word != "addon"]  # htsim ignores it too
        values = dict(zip(words[::2], words[1::2], strict=False))
        for key in words[::2]:
            if key not in _FLOW_KEYS:
                raise self.fault(f"unknown word {key!r}; {suggest(key, _FLOW_KEYS)}")
        if 2 * len(values) != len(words):
            raise self.fault("a word is repeated or has no value; is the file cut off?")
        if "size" not in values or ("start" in values) == ("trigger" in values):
            raise self.fault("a flow needs a size, and either a start or a trigger")
        start, start_ps = values.get("start", "0"), 0
        if start != "0" and (
            not _START.fullmatch(start) or (start_ps := round(Decimal(start) * 10**6)) > LONGEST_PS
        ):
            raise self.fault(f"start must be microseconds, up to 1e12, not {start!r}")
        self.flows.append((
            self.line, self.whole(source, "a host"), self.whole(target, "a host"),
            self.whole(values["id"], "id") if "id" in values else len(self.flows) + 1,
            self.whole(values["size"], "size", 1, LARGEST_BYTES), start_ps,
            *(self.whole(values[key], key, 1) if key in values else 0 for key in _TRIGGER_KEYS), 0,
        ))  # fmt: skip

    def trigger(self, words: list[str]) -> None:
        match words:
            case [_, "id", number, "oneshot" | "multishot" as kind]:
                count = 1
            case [_, "id", number, "barrier" as kind, "count", word]:
                count = self.whole(word, "count", 1)
            case _:
                raise self.fault(
                    "expected `trigger id T` and oneshot, multishot or barrier count K"
                )
        if self.whole(number, "a trigger", 1) in self.triggers:
            raise self.fault(f"trigger {number} is defined twice")
        self.triggers[int(number)] = _Trigger(self.line, kind, count)


def read_matrix(path: Path, gpus: int) -> np.ndarray:
    """The flows of a file, checked against each other and against the number of GPUs."""
    reader = _Reader(path)
    for reader.line, words in read_words(path):
        reader.record(words)
    flows = np.array(reader.flows, FLOW)
    if "nodes" not in reader.header or "connections" not in reader.header or not len(flows):
        raise InputError("expected `Nodes N`, `Connections C` and then the flows", path)
    for key, found in (("connections", len(flows)), ("triggers", len(reader.triggers))):
        if (declared := reader.header.get(key, 0)) != found:
            cause = f"the header says {declared} {key}, but {found} follow; is the file cut off?"
            raise InputError(cause, path)
    hosts = np.maximum(flows["source"], flows["target"])
    for wrong, cause in (
        (hosts >= reader.header["nodes"], f"hosts count from 0 to {reader.header['nodes'] - 1}"),
        (hosts >= gpus, f"this flow needs more than the step's {gpus} GPUs"),
        (flows["source"] == flows["target"], "a host cannot send to itself"),
    ):
        if wrong.any():
            raise reader.fault(cause, flows["line"][wrong.argmax()])
    _count_signals(reader, flows)
    return flows


def _count_signals(reader: _Reader, flows: np.ndarray) -> None:
    for key in _TRIGGER_KEYS:
        if (wrong := ~np.isin(flows[key], [0, *reader.triggers])).any():
            flow = flows[wrong.argmax()]
            raise reader.fault(f"trigger {flow[key]} is not defined", flow["line"])
    numbers, counts = np.unique([flows[key] for key in _TRIGGER_KEYS[1:]], return_counts=True)
    signals = dict(zip(numbers.tolist(), counts.tolist(), strict=True))
    needed = []
    for number in flows["trigger"][flows["trigger"] > 0].tolist():
        trigger, sent = reader.triggers[number], signals.get(number, 0)
        trigger.waiters += 1
        needed.append(trigger.waiters if trigger.kind == "multishot" else trigger.count)
        if sent < needed[-1] or (trigger.kind == "oneshot" and sent > 1):
            cause = f"{trigger.kind} trigger {number} needs {needed[-1]} signals, and gets {sent}"
            raise reader.fault(cause, trigger.line)
    flows["signals"][flows["trigger"] > 0] = needed
