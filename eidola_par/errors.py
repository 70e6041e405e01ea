"""Errors that a user can mend. They print as one message, with no traceback."""

import difflib
from collections.abc import Iterable
from os import PathLike

Key = tuple[str | int, ...]


class InputError(Exception):
    """Bad input, as `file:line: cause`."""

    def __init__(
        self, cause: str, file: str | PathLike[str] | None = None, line: int | None = None
    ) -> None:
        place = ":".join(str(part) for part in (file, line) if part is not None)
        super().__init__(f"{place}: {cause}" if place else cause)


class SettingError(Exception):
    """A bad setting, by key. Whoever knows the file turns it into an InputError."""

    def __init__(self, cause: str, *key: str | int) -> None:
        super().__init__(cause)
        self.key: Key = key

    def under(self, *parents: str | int) -> "SettingError":
        return SettingError(str(self), *parents, *self.key)


class RunError(Exception):
    """A run failed for a reason other than its input, such as a full disk."""


def suggest(word: object, choices: Iterable[str]) -> str:
    """The end of a message about an unknown word."""
    choices = list(choices)
    close = difflib.get_close_matches(str(word).lower(), choices, n=1)
    return f"did you mean {close[0]}?" if close else f"choose from {', '.join(choices)}"
