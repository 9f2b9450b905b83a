"""Checks TOML tables against the schema, with errors that name the key and the mend."""

import functools
import re
import reprlib
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal, TypeVar, get_args, get_origin

import msgspec

from elastiq.errors import InputError
from elastiq.robot.schema import Table

T = TypeVar("T", bound=Table)
Raw = dict[str, Any]

MAX_ENTRIES = 512
# Names travel in G-code lines, which lose their spaces and give most punctuation a meaning, and in CSV headers.
_NAME = re.compile(r"[\w*][\w*./-]{0,63}")


class BadKey(InputError):
    """The loader puts the file's name in front."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"{key}: {problem}")


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or else lists them."""
    import difflib  # only a mistake needs it

    by_fold = {choice.casefold(): choice for choice in choices}
    folded = word.casefold()[:100]
    longer = [choice for choice in by_fold if choice.startswith(f"{folded}_")]
    if near := longer or difflib.get_close_matches(folded, by_fold, n=1, cutoff=0.65):
        return f'Did you mean "{by_fold[near[0]]}"?'
    names = list(by_fold.values())
    return f"Choose from: {', '.join(names[:40])}{', ...' if len(names) > 40 else ''}." if names else "There are none."


def require_known(key: str, name: str, choices: Collection[str], kind: str) -> None:
    if name not in choices:
        raise BadKey(key, f"there is no {kind} {reprlib.repr(name)}. {suggest(name, choices)}")


def require_distinct(key: str, names: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(name.casefold(), name)) != name:
            raise BadKey(key, f'"{other}" and "{name}" differ only by case, which G-code ignores. Rename one.')


def require_ordered(key: str, bounds: tuple[float, float]) -> None:
    if not bounds[0] < bounds[1]:
        raise BadKey(key, f"[{bounds[0]:g}, {bounds[1]:g}] is no range. Write two numbers, the lower one first.")


def as_table(key: str, raw: object) -> Raw:
    if not isinstance(raw, dict):
        raise BadKey(key, f"this must be a table. Write [{key}] on a line of its own, with its keys below it.")
    return raw


def named_tables(section: str, raw: object, any_name: bool = False) -> dict[str, Raw]:
    """The tables `[section.NAME]`, by name."""
    if not isinstance(raw, dict) or not all(isinstance(table, dict) for table in raw.values()):
        raise BadKey(section, f"each entry needs a name. Write [{section}.NAME], with its keys below it.")
    if len(raw) > MAX_ENTRIES:
        raise BadKey(section, f"{len(raw)} entries are more than the limit of {MAX_ENTRIES}. Remove some.")
    for name in raw:
        if not (any_name or _NAME.fullmatch(name)):
            raise BadKey(section, f"{reprlib.repr(name)} cannot be a name. Use up to 64 letters, digits and _ - . /")
    require_distinct(section, raw)
    return raw


def read_value(key: str, value: object, annotation: Any) -> Any:
    try:
        return msgspec.convert(value, annotation)
    except msgspec.ValidationError:
        raise BadKey(key, f"{reprlib.repr(value)} will not do. Write {_describe(annotation)}.") from None


def read_keys(kind: type[Table], key: str, raw: Mapping[str, object]) -> Raw:
    """The keys that are present, each known and of the right type."""
    fields = _fields(kind)
    for name in raw:
        if name not in fields:
            raise BadKey(_join(key, name), f"unknown key. {suggest(name, fields)}")
    return {name: read_value(_join(key, name), value, fields[name].type) for name, value in raw.items()}


def read_table(kind: type[T], key: str, raw: object) -> T:
    values = read_keys(kind, key, as_table(key, raw))
    for name, field in _fields(kind).items():
        if field.required and name not in values:
            raise BadKey(_join(key, name), f"missing. Add it, as {_describe(field.type)}.")
    return kind(**values)


def read_tables(kind: type[T], section: str, tables: Mapping[str, Raw]) -> dict[str, T]:
    return {name: read_table(kind, f"{section}.{name}", table) for name, table in tables.items()}


@functools.cache
def _fields(kind: type[Table]) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.name: field for field in msgspec.structs.fields(kind)}


def _join(key: str, name: str) -> str:
    shown = name if name.isprintable() and len(name) <= 64 else reprlib.repr(name)
    return f"{key}.{shown}" if key else shown


def _describe(annotation: Any) -> str:
    parts = get_args(annotation)
    if get_origin(annotation) is Literal:
        return "one of " + ", ".join(f'"{choice}"' for choice in parts)
    if isinstance(parts[-1], msgspec.Meta):
        return str(parts[-1].description)
    return _describe(parts[0])  # `X | None`
