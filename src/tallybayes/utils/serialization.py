"""Declaring how a class is stored in a model file, independently of its Python names."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class RecordSchema:
    """The tag and the fields of one type of record in a model file.

    `attributes` maps each field's name in the file to the name of its constructor parameter.
    The value is read from the attribute of that name, or from `get_state()` if `cls` defines it.
    """

    tag: str
    cls: type
    attributes: Mapping[str, str]


SCHEMAS_BY_TAG: dict[str, RecordSchema] = {}
SCHEMAS_BY_CLASS: dict[type, RecordSchema] = {}


def serializable[T](tag: str, /, *fields: str, **attributes: str) -> Callable[[type[T]], type[T]]:
    """Declare that the decorated class is stored as the record `tag` with these fields.

    The tag and the field names are the file format: a change needs a migration. To rename an
    attribute without one, declare its field as `name_in_file="attribute"`.
    """

    def register_class(cls: type[T]) -> type[T]:
        if tag in SCHEMAS_BY_TAG:
            raise ValueError(f"tag={tag!r} is already declared by {SCHEMAS_BY_TAG[tag].cls}.")
        schema = RecordSchema(tag, cls, {name: name for name in fields} | attributes)
        SCHEMAS_BY_TAG[tag] = schema
        SCHEMAS_BY_CLASS[cls] = schema
        return cls

    return register_class
