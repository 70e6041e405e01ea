"""A YAML document that remembers where each key was written."""

import copy
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import yaml

from eidola_par.config.files import read_text
from eidola_par.errors import InputError, Key, SettingError

LARGEST_BYTES = 1 << 26
DEEPEST = 40
MOST_VALUES = 2_000_000  # with aliases expanded

Config: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_MERGE_TAG = "tag:yaml.org,2002:merge"


class Document:
    """Plain data from a file or a mapping, with any overrides applied."""

    def __init__(self, source: Config, overrides: Mapping[str, Any] | None = None) -> None:
        self.file: Path | None = None
        self._lines: dict[Key, int] = {}
        self._overridden: list[Key] = []
        if isinstance(source, Mapping):
            self.data = copy.deepcopy(dict(source))
        else:
            self.file = Path(source)
            text = read_text(self.file, LARGEST_BYTES)
            self.data = _parse(text, self.file, self._lines)
            if not isinstance(self.data, dict):
                raise InputError("expected settings with `system` and `workload`", self.file, 1)
        for key, value in (overrides or {}).items():
            self._override(key, value)

    def changed(self, overrides: Mapping[str, Any]) -> "Document":
        other = copy.deepcopy(self)
        for key, value in overrides.items():
            other._override(key, value)
        return other

    def _override(self, dotted_key: str, value: Any) -> None:
        parts = dotted_key.strip().lower().split(".")
        key = tuple(int(part) if part.isdecimal() else part for part in parts)
        holder: Any = self.data
        for depth, part in enumerate(key):
            if isinstance(holder, list) and part == len(holder):
                holder.append({})
            fits = isinstance(holder, dict) and part != ""
            if not (fits or (isinstance(holder, list) and part in range(len(holder)))):
                parent = ".".join(parts[:depth]) or "the file"
                raise InputError(f"--set {dotted_key}: {parent} has no part {part!r}")
            if depth == len(key) - 1:
                holder[part] = copy.deepcopy(value)
            else:
                holder = holder.setdefault(part, {}) if fits else holder[part]
        self._overridden.append(key)

    def folder_of(self, key: Key) -> Path:
        """What a relative path at this key starts from."""
        return self.file.parent if self.file and not self._is_overridden(key) else Path()

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Turns a SettingError into an InputError that says where the setting was made."""
        try:
            yield
        except SettingError as error:
            raise self._refusal(error) from None

    def _refusal(self, error: SettingError) -> InputError:
        key = error.key
        cause = f"{'.'.join(map(str, key))}: {error}" if key else str(error)
        if self._is_overridden(key) or (
            key not in self._lines and any(other[: len(key)] == key for other in self._overridden)
        ):
            return InputError(f"--set {cause}")
        while key and key not in self._lines:
            key = key[:-1]
        return InputError(cause, self.file, self._lines.get(key))

    def _is_overridden(self, key: Key) -> bool:
        return any(key[: len(other)] == other for other in self._overridden)


def parse_assignment(text: str) -> tuple[str, Any]:
    """Splits the KEY=VALUE of `--set`."""
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set {text}: expected KEY=VALUE, like workload.0.size=1GiB")
    return key, _parse(value, f"--set {key}", {})


def parse_values(text: str) -> tuple[str, list[Any]]:
    """Splits the KEY=V1,V2 of a sweep."""
    key, equals, values = text.partition("=")
    if not equals:
        raise InputError(f"{text}: expected KEY=V1,V2, like workload.0.size=1MiB,1GiB")
    return key, _parse(f"[{values}]", key, {})


def _parse(text: str, file: Path | str, lines: dict[Key, int]) -> Any:
    try:
        _check_limits(text, file)
        loader = _Loader(text)
        root = loader.get_single_node()
        return None if root is None else _convert(loader, root, (), file, lines)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        cause = ", ".join(filter(None, (error.context, error.problem)))
        raise InputError(f"not valid YAML: {cause}", file, line) from error
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"not valid YAML: {str(error).splitlines()[0]}", file) from error


def _check_limits(text: str, file: Path | str) -> None:
    """Sizes the document as it would be with its aliases expanded, without expanding them."""
    anchored: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    values = 0
    event: Any
    for event in yaml.parse(text, _Loader):
        line = event.start_mark.line + 1
        values += anchored.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, values))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = open_collections.pop()
            if anchor:
                anchored[anchor] = values - before
        if len(open_collections) > DEEPEST:
            raise InputError(f"nested past the limit of {DEEPEST} levels", file, line)
        if values > MOST_VALUES:
            raise InputError(f"past the limit of {MOST_VALUES:,} values", file, line)


def _convert(loader: Any, node: Any, key: Key, file: Path | str, lines: dict[Key, int]) -> Any:
    lines.setdefault(key, node.start_mark.line + 1)
    if len(key) > DEEPEST:
        raise InputError(f"nested past the limit of {DEEPEST} levels", file, lines[key])
    if isinstance(node, yaml.SequenceNode):
        return [_convert(loader, n, (*key, i), file, lines) for i, n in enumerate(node.value)]
    if isinstance(node, yaml.ScalarNode):
        # YAML 1.1 reads 010 as eight, 1:30 as ninety and `no` as false; our types read the text.
        plain_number = node.tag.endswith(":int") and node.value.isdecimal()
        if plain_number:
            return int(node.value)
        keep = node.tag.endswith(":null") or node.value.lower() in ("true", "false")
        return loader.construct_object(node) if keep else node.value
    mapping: dict[str, Any] = {}
    merged: dict[str, Any] = {}
    for name_node, value in node.value:
        line = name_node.start_mark.line + 1
        if name_node.tag == _MERGE_TAG:
            for part in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                inherited = _convert(loader, part, (*key, "<<"), file, lines)
                if not isinstance(inherited, dict):
                    raise InputError("<< takes a mapping", file, line)
                merged = inherited | merged
            continue
        if not isinstance(name_node, yaml.ScalarNode):
            raise InputError("a key must be a plain word", file, line)
        name = name_node.value.strip().lower()
        if name in mapping:
            first = lines[*key, name]
            raise InputError(f"the key {name!r} is repeated (first on line {first})", file, line)
        lines[*key, name] = line
        mapping[name] = _convert(loader, value, (*key, name), file, lines)
    return merged | mapping
