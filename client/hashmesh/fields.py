"""Arguments that several calls take, as the fields of their messages."""

from collections.abc import Mapping
from typing import Any

from hashmesh_store.filters import Filter
from hashmesh_store.items import as_name

Where = Mapping[str, Any] | None


def vertex_name(vertex: str | None) -> str:
    return "" if vertex is None else as_name(vertex, "a vertex's name")


def extractor_name(name: str | None) -> str:
    return as_name(name, "an extractor") if name else ""


def filter_json(where: Where) -> str:
    parsed = Filter.parse(where)
    return parsed.json if parsed else ""
