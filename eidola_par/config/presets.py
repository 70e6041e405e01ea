"""Hardware presets: data files that a section names and then overrides."""

from pathlib import Path
from typing import Any

from eidola_par.config.document import Document
from eidola_par.errors import Key, SettingError, suggest

_FOLDER = Path(__file__).parents[1] / "presets"
_SECTIONS = ("system", "gpu", "network", "link")


def names(section: str) -> list[str]:
    return sorted(path.stem for path in (_FOLDER / section).glob("*.yaml"))


def expand(section: Any, key: Key, inherited: Any = None) -> Any:
    """A section laid over its own preset or, if it names none, over what it inherits."""
    if not isinstance(section, dict):
        return section
    section = dict(section)
    base = inherited if isinstance(inherited, dict) else {}
    if key[-1] in _SECTIONS and "preset" in section:
        kind, name = str(key[-1]), str(section.pop("preset")).strip().lower()
        if name not in names(kind):
            cause = f"unknown {kind} preset {name!r}; {suggest(name, names(kind))}"
            raise SettingError(cause, *key, "preset")
        base = expand(Document(_FOLDER / kind / f"{name}.yaml").data, key)
    elif section.get("kind", base.get("kind")) != base.get("kind"):
        base = {}  # another kind of topology has other keys
    return base | {n: expand(part, (*key, n), base.get(n)) for n, part in section.items()}
