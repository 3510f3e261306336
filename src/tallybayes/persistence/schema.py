"""Converting a model to and from the JSON document of the current format.

Each stored class declares its tag and its fields with `@serializable`.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

# These imports register the records of the families and of the model.
import tallybayes.likelihoods.registry
import tallybayes.model.model  # noqa: F401
from tallybayes.exceptions import InputError
from tallybayes.kernels.jit import Array
from tallybayes.persistence.validation import check_field_types
from tallybayes.utils.serialization import SCHEMAS_BY_CLASS, SCHEMAS_BY_TAG, RecordSchema

FORMAT_VERSION = 2

type JsonValue = bool | int | float | str | list[JsonValue] | dict[str, JsonValue] | None


def encode_value(value: object, arrays: list[Array]) -> JsonValue:
    """Return `value` as JSON data. Numeric arrays are appended to `arrays` and referenced."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [encode_value(item, arrays) for item in value]
    if isinstance(value, range):
        return {"type": "range", "items": [value.start, value.stop, value.step]}
    if isinstance(value, tuple):
        return {"type": "tuple", "items": encode_value(list(value), arrays)}
    if isinstance(value, Mapping):
        pairs = [list(pair) for pair in value.items()]
        return {"type": "dict", "items": encode_value(pairs, arrays)}
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return {"type": "objects", "items": encode_value(list(value), arrays)}
        arrays.append(value)
        return {"type": "array", "index": len(arrays) - 1}
    return _encode_record(value, arrays)


def decode_value(node: Any, read_array: Callable[[int], Array]) -> Any:
    """Invert `encode_value`. `node` is unvalidated JSON, so any exception means a damaged file."""
    if isinstance(node, list):
        return [decode_value(item, read_array) for item in node]
    if not isinstance(node, dict):
        return node
    fields = {name: decode_value(item, read_array) for name, item in node.items()}
    match fields.pop("type"):
        case "array":
            return read_array(fields["index"])
        case "range":
            return range(*fields["items"])
        case "tuple":
            return tuple(fields["items"])
        case "dict":
            return dict(fields["items"])
        case "objects":
            return np.array(fields["items"], object)
        case tag:
            return _decode_record(SCHEMAS_BY_TAG[tag], fields)


def _encode_record(value: object, arrays: list[Array]) -> JsonValue:
    schema = SCHEMAS_BY_CLASS.get(type(value))
    if schema is None:
        raise InputError("persistence.not_serializable", value=repr(value))
    state = value.get_state() if hasattr(value, "get_state") else None
    record: dict[str, JsonValue] = {"type": schema.tag}
    for field_name, attribute in schema.attributes.items():
        field_value = getattr(value, attribute) if state is None else state[attribute]
        record[field_name] = encode_value(field_value, arrays)
    return record


def _decode_record(schema: RecordSchema, fields: dict[str, object]) -> object:
    if fields.keys() != schema.attributes.keys():
        raise InputError("persistence.damage.fields", tag=schema.tag)
    arguments = {schema.attributes[name]: value for name, value in fields.items()}
    check_field_types(schema.cls, arguments)
    return schema.cls(**arguments)
