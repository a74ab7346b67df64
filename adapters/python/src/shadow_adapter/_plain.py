"""Turning whatever a host keeps in its metadata into strict JSON values."""

import dataclasses
import datetime
import enum
import math
from collections.abc import Mapping, Set

# Well inside what the server's parser takes.
_MOST_LEVELS = 32


def plain(value: object, ancestors: tuple[int, ...] = ()) -> object:
    if id(value) in ancestors or len(ancestors) > _MOST_LEVELS:
        return None
    inside = (*ancestors, id(value))
    match value:
        case enum.Enum():
            return plain(value.value, inside)
        case None | bool() | str():
            return value
        case int():
            return value if -(2**63) <= value < 2**64 else str(value)
        case float():
            return value if math.isfinite(value) else None
        case datetime.date() | datetime.time():
            return value.isoformat()
        case bytes():
            return value.decode(errors="replace")
        case Mapping():
            return {str(plain(key, inside)): plain(item, inside) for key, item in value.items()}
        case Set():
            return sorted((plain(item, inside) for item in value), key=str)
        case list() | tuple():
            return [plain(item, inside) for item in value]
        case _ if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return {field.name: plain(getattr(value, field.name), inside) for field in dataclasses.fields(value)}
        case _:
            return str(value)
