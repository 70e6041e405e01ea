"""Progress on standard error: a bar on a terminal, plain lines in a log."""

import sys
import time
from typing import Any

from eidola_par.config.units import format_time

_QUIET_S = 1.0  # a short run shows nothing
_FIRST_LINE_S, _MOST_BETWEEN_LINES_S = 2.0, 60.0


class Progress:
    def __init__(self, shown: bool, on_terminal: bool) -> None:
        self._shown, self._on_terminal = shown, on_terminal
        self._began_s: float | None = None
        self._next_line_s = _FIRST_LINE_S
        self._bar: Any = None

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def say(self, message: str) -> None:
        print(message, file=sys.stderr, flush=True)

    def progress(self, done: float, simulated_ps: int) -> None:
        self._began_s = self._began_s or time.monotonic()
        elapsed_s = time.monotonic() - self._began_s
        if not self._shown or elapsed_s < _QUIET_S:
            return
        simulated = f"{format_time(simulated_ps)} simulated"
        if self._on_terminal:
            self._draw(done, simulated)
        elif elapsed_s >= self._next_line_s:
            self.say(f"about {done:.0%} done after {elapsed_s:.0f} s; {simulated}")
            self._next_line_s = elapsed_s + min(elapsed_s, _MOST_BETWEEN_LINES_S)

    def _draw(self, done: float, simulated: str) -> None:
        if not self._bar:
            from rich import console, progress

            # Ranks write to a pipe, whose other end is the terminal.
            screen = console.Console(stderr=True, force_terminal=True)
            self._bar = progress.Progress(console=screen, auto_refresh=False, transient=True)
            self._bar.add_task("", total=1)
            self._bar.start()
        self._bar.update(0, completed=done, description=simulated, refresh=True)
