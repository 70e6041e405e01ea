"""The settings as users write them, as a JSON Schema and as a reference page."""

import inspect
import json
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator
from pydantic.fields import FieldInfo

from eidola_par.config import fields, presets, units
from eidola_par.config.settings import Settings, parse_interval
from eidola_par.config.shapes import Lanes, Link

Schema = dict[str, Any]

# What a parser reads: its name, its JSON types, and how to show a value that it returned.
_PARSED: dict[Any, tuple[str, list[str], Callable[[Any], str]]] = {
    units.parse_time_ps: ("time", ["string"], units.format_time),
    units.parse_size_bytes: ("size", ["string", "integer"], units.format_size),
    units.parse_rate_bytes_per_s: ("rate", ["string"], units.format_rate),
    units.parse_frequency_hz: ("frequency", ["string"], "{}Hz".format),
    units.parse_energy_fj: ("energy", ["string"], "{}fJ/bit".format),
    units.parse_flops_per_s: ("compute rate", ["string"], lambda rate: f"{rate / 1e9:g}GFLOP/s"),
    fields.parse_gpu_list: ('numbers, like 3 or "0-7,12"', ["string", "integer", "array"], str),
    parse_interval: ("time, `auto` or `1cycle`", ["string"], str),
}
_PLAIN: dict[Any, tuple[str, list[str]]] = {
    int: ("whole number", ["integer"]),
    float: ("number", ["number"]),
    bool: ("true or false", ["boolean"]),
    str: ("name", ["string", "integer"]),
    Path: ("path", ["string"]),
}
_BOUNDS = {
    "gt": ("above", "exclusiveMinimum"), "ge": ("from", "minimum"),
    "lt": ("below", "exclusiveMaximum"), "le": ("up to", "maximum"),
}  # fmt: skip
_PREFACE = """\
# Settings

Every key, as `eidola schema --markdown` prints it. The guides, from [Systems](systems.md) and
[Workloads](workloads.md) on, say what they mean. A preset may give a required key or change a default.

For completion and checks in an editor, run `eidola schema > eidola.schema.json` and begin a file with
`# yaml-language-server: $schema=eidola.schema.json`.
"""


def json_schema() -> Schema:
    sections: Schema = {}
    root = _section(Settings, "", sections, inherits=False)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **root, "$defs": sections}


def reference() -> str:
    sections, lines = json_schema()["$defs"], [_PREFACE]
    for name, section in sections.items():
        lines += [f"## {name}\n", *[f"{text}\n" for text in [section["description"]] if text]]
        lines += ["| Key | Value | Default |", "|---|---|---|"]
        for key, value in section["properties"].items():
            default = "required" if value.get("x-required") else value.get("default", "")
            shown = default if isinstance(default, str) else json.dumps(default)
            lines.append(f"| `{key}` | {value['description']} | {shown} |")
        lines.append("")
    return "\n".join(lines)


def _section(model: type[BaseModel], key: str, sections: Schema, inherits: bool) -> Schema:
    """`inherits` says that a preset may stand above this section, and give any of its keys."""
    name, kind = model.__name__, "link" if issubclass(model, Link) else presets.KINDS.get(key)
    if name not in sections:
        model.model_rebuild()
        properties: Schema = {}
        sections[name] = {
            "type": "object", "description": " ".join(inspect.cleandoc(model.__doc__ or "").split()),
            "properties": properties, "additionalProperties": False,
        }  # fmt: skip
        keys = {field.alias or own: field for own, field in model.model_fields.items()}
        required = [own for own, field in keys.items() if field.is_required()]
        if not (inherits or kind):
            sections[name]["required"] = required
        for own, field in (keys | (Lanes.model_fields if issubclass(model, Link) else {})).items():
            properties[own] = _field(field, own, sections, inherits or bool(kind))
            properties[own] |= {"x-required": True} if own in required else {}
    if kind:
        preset = _choice(presets.names(kind))
        if kind == "system":
            preset = _either(
                [preset, {"type": "string", "pattern": r"\.ya?ml$", "description": "a file"}]
            )
        sections[name]["properties"]["preset"] = preset
    return {"$ref": f"#/$defs/{name}", "description": f"[{name}](#{name.lower()})"}


def _field(field: FieldInfo, key: str, sections: Schema, inherits: bool) -> Schema:
    default = None if field.is_required() or field.default_factory else field.default

    def value(kind: Any, notes: list[Any], default: Any = None) -> Schema:
        origin, parts = typing.get_origin(kind), typing.get_args(kind)
        if origin is Annotated:
            more = [n for p in parts[1:] for n in (p.metadata if isinstance(p, FieldInfo) else [p])]
            return value(parts[0], more + notes, default)
        readers = [note.func for note in notes if isinstance(note, BeforeValidator)]
        if parser := next((reader for reader in readers if reader in _PARSED), None):
            return _scalar(notes, default, *_PARSED[parser])
        if kind in _PLAIN:
            return _scalar(notes, default, *_PLAIN[kind])
        if origin is Literal:
            return _choice(parts) | ({"default": default} if default else {})
        if origin in (list, dict):
            item = value(parts[-1], [])
            name, member = (
                ("array", "items") if origin is list else ("object", "additionalProperties")
            )
            many = (
                f"{'list' if origin is list else 'names, each with a value'}: {item['description']}"
            )
            whole = {"type": name, member: item, "description": many}
            return _either([item, whole]) if fields.as_list in readers else whole
        if origin:
            models = [part for part in parts if part is not type(None)]
            options = [value(part, notes if len(models) == 1 else [], default) for part in models]
            if fields.by_kind in notes:
                kinds = (model.model_fields["kind"].annotation for model in models)
                options.append(_choice([word for own in kinds for word in typing.get_args(own)]))
            return _either(options)
        whole = _section(kind, key, sections, inherits)
        short = [note.key for note in readers if isinstance(note, fields.ShortForm)]
        return _either(
            [whole, *({"type": "string", "description": f"its `{own}`"} for own in short)]
        )

    schema, made = (
        value(field.annotation, field.metadata, default),
        field.get_default(call_default_factory=True),
    )
    if isinstance(made, BaseModel) and made.model_fields_set:
        schema["default"] = made.model_dump(by_alias=True, exclude_unset=True)
    return schema


def _scalar(
    notes: list[Any],
    default: Any,
    name: str,
    types: list[str],
    show: Callable[[Any], str] | None = None,
) -> Schema:
    given = {kind: [getattr(n, kind) for n in notes if hasattr(n, kind)] for kind in _BOUNDS}
    bounds = {kind: (max if kind[0] == "g" else min)(own) for kind, own in given.items() if own}
    words = [
        f"{text} {show(bounds[kind]) if show else format(bounds[kind], ',')}"
        for kind, (text, _) in _BOUNDS.items()
        if kind in bounds
    ]
    schema = {"type": types, "description": " ".join([name, *words])}
    if not show:
        schema |= {_BOUNDS[kind][1]: bound for kind, bound in bounds.items()}
    return schema if default is None else schema | {"default": show(default) if show else default}


def _choice(words: Any) -> Schema:
    return {"enum": list(words), "description": ", ".join(f"`{word}`" for word in words)}


def _either(options: list[Schema]) -> Schema:
    if len(options) == 1:
        return options[0]
    return {"anyOf": options, "description": " or ".join(own["description"] for own in options)}
