"""Hardware presets: data files that a section names and then overrides."""

from pathlib import Path
from typing import Any

from eidola_par.config.document import Document
from eidola_par.errors import Key, SettingError, suggest

_FOLDER = Path(__file__).parents[1] / "presets"
KINDS = {  # of preset, by the key of a section that may name one
    name: name for name in ("system", "gpu", "network", "library", "transport", "memory", "model")
}
KINDS |= dict.fromkeys(("link", "global_link", "socket_link", "uplink"), "link")


def names(section: str) -> list[str]:
    return sorted(path.stem for path in (_FOLDER / section).glob("*.yaml"))


def is_file(preset: str) -> bool:
    return preset.lower().endswith((".yaml", ".yml"))


def _system_in(path: Path) -> Any:
    document = Document(path)
    system = tidied(document).get("system")
    with document.locating():
        if not isinstance(system, dict) or is_file(str(system.get("preset"))):
            raise SettingError("a system file needs a `system` that names no other file")
        return expand(system, ("system",))


def expand(section: Any, key: Key, inherited: Any = None) -> Any:
    """A section laid over its own preset or, if it names none, over what it inherits."""
    if isinstance(section, list) and key[-2:] == ("topology", "links"):
        return [expand(link, (*key, index)) for index, link in enumerate(section)]
    if not isinstance(section, dict):
        return section
    section = dict(section)
    base = inherited if isinstance(inherited, dict) else {}
    kind = "link" if key[-2:-1] == ("links",) else KINDS.get(str(key[-1]))
    if kind and "preset" in section:
        given = str(section.pop("preset"))
        name = given.strip().lower()
        if kind == "system" and is_file(given):
            return expand(section, key, _system_in(Path(given)))
        if name not in names(kind):
            cause = f"unknown {kind} preset {name!r}; {suggest(name, names(kind))}"
            raise SettingError(cause, *key, "preset")
        base = expand(Document(_FOLDER / kind / f"{name}.yaml").data, key)
    elif section.get("kind", base.get("kind")) != base.get("kind"):
        base = {}  # another kind of topology has other keys
    return base | {n: expand(part, (*key, n), base.get(n)) for n, part in section.items()}


def tidied(document: Document) -> dict[str, Any]:
    return _tidy(document.data, (), document)


def _tidy(value: Any, key: Key, document: Document) -> Any:
    """Lower-cases kinds, anchors paths and drops keys that were left empty."""
    if isinstance(value, dict):
        return {n: _tidy(v, (*key, n), document) for n, v in value.items() if v is not None}
    if isinstance(value, list):
        return [_tidy(item, (*key, index), document) for index, item in enumerate(value)]
    if key[-1] == "kind":
        return str(value).strip().lower().replace("-", "_")
    if key[-1] == "path" or (key == ("system", "preset") and is_file(str(value))):
        return str((document.folder_of(key) / str(value)).absolute())
    return value
