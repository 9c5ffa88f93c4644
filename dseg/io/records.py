"""Records are named tuples of arrays, possibly nested. On disk each is a Zstandard-compressed .npz file."""

import io
from collections.abc import Iterator
from typing import Any, TypeVar, cast

import numpy as np
from numcodecs import Zstd

Record = TypeVar("Record", bound=tuple)
CODEC = Zstd(level=1, checksum=True)


def columns(record: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in record._asdict().items():
        yield from columns(value, f"{prefix}{name}.") if isinstance(value, tuple) else [(prefix + name, value)]


def encode(record: tuple) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, **dict(columns(record)))
    return bytes(CODEC.encode(buffer.getbuffer()))


def decode(data: bytes, kind: type[Record]) -> Record:
    def build(kind: Any, prefix: str) -> Any:
        fields = [(prefix + name, part) for name, part in kind.__annotations__.items()]
        return kind(*(arrays[name] if name in arrays else build(part, f"{name}.") for name, part in fields))

    with np.load(io.BytesIO(CODEC.decode(data))) as arrays:
        return cast(Record, build(kind, ""))
