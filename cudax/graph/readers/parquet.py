"""Reads a Parquet table of edges, one batch of rows at a time."""

from __future__ import annotations

import io
from typing import Any

import numpy as np

from clcuda.cudax.graph.columns import choose_columns, type_column
from clcuda.cudax.graph.convert import weight_array
from clcuda.cudax.graph.csr import Array
from clcuda.cudax.graph.errors import GraphFileError
from clcuda.cudax.graph.guesses import SAMPLE
from clcuda.cudax.graph.ids import id_array
from clcuda.cudax.graph.readers.collector import Collector, Growing
from clcuda.cudax.graph.readers.options import Options

_BATCH = 2**19


def recognises(stream: io.BufferedReader) -> bool:
    start = stream.peek(5)[:5]
    return start[:4] == b"PAR1" and start[4:] < b" " and start[4:] != b"\t"


def read(stream: io.BufferedReader, options: Options, collector: Collector) -> None:
    try:
        import pyarrow as pa
        import pyarrow.parquet
    except ImportError:
        raise ImportError('reading Parquet needs pyarrow: pip install ".[graph]"') from None

    # Parquet is read from its end, which a pipe or a compressed stream cannot do cheaply.
    direct = stream.seekable() and isinstance(stream.raw, io.RawIOBase)
    try:
        file = pyarrow.parquet.ParquetFile(stream if direct else pa.BufferReader(stream.read()))
        _read_batches(file, options, collector)
    except (pa.ArrowException, OSError) as error:
        raise GraphFileError(f"the Parquet data is damaged: {error}") from None
    except GraphFileError:
        raise
    except (TypeError, ValueError) as error:
        raise GraphFileError(str(error)) from None


def _read_batches(file: Any, options: Options, collector: Collector) -> None:
    import pyarrow as pa
    from pyarrow import types

    schema = file.schema_arrow
    levels, ranges = _pandas_index(schema)
    for name in ranges:
        schema = schema.append(pa.field(name, pa.int64()))
    index = [at for at, name in enumerate(schema.names) if name in levels]

    def is_numeric(at: int) -> bool:
        tests = types.is_integer, types.is_floating, types.is_decimal
        return any(test(schema.types[at]) for test in tests)

    def sample(at: int) -> Array:
        name, count = schema.names[at], min(SAMPLE, file.metadata.num_rows)
        if not count or name in ranges or not is_numeric(at):
            return np.full(count, np.nan)
        first = next(file.iter_batches(SAMPLE, columns=[name], use_threads=False))
        return np.array(first[name].to_pylist(), float)

    asked = options.source, options.target, options.weight
    chosen = choose_columns(schema.names, len(schema), is_numeric, sample, *asked, index)
    kinds = type_column(schema.names, chosen)
    if kinds is not None and not is_numeric(kinds) and not types.is_nested(schema.types[kinds]):
        for batch in file.iter_batches(_BATCH, columns=[schema.names[kinds]], use_threads=False):
            collector.types.update(batch[0].unique().to_pylist())
    names = [schema.names[at] for at in chosen if at is not None]
    for name in names:
        if types.is_nested(kind := schema.field(name).type):
            raise GraphFileError(f"each {name} is a {kind}, but a row holds one edge")
    if not all(is_numeric(at) for at in chosen[:2] if at is not None):
        collector.ids = collector.ids or "str"
    stored = [name for name in names if name not in ranges]
    for batch in file.iter_batches(_BATCH, columns=stored, use_threads=False):
        done = len(collector)
        for name, (start, step) in ranges.items():
            rows = np.arange(done, done + len(batch))
            batch = batch.append_column(name, pa.array(start + step * rows))
        for name in names:
            if batch[name].null_count:
                at = batch[name].is_null().index(True).as_py()
                raise GraphFileError(f"row {done + at + 1} has no {name}")
        _add_ids(batch[names[0]], names[0], collector, collector.sources)
        _add_ids(batch[names[1]], names[1], collector, collector.targets)
        for name in names[2:]:
            values = batch[name].to_numpy(zero_copy_only=False)
            if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
                raise GraphFileError(
                    f"row {done + finite.argmin() + 1} has a NaN or infinite {name}"
                )
            collector.add_weights(weight_array(values, len(batch), name))


def _pandas_index(schema: Any) -> tuple[list[str], dict[str, tuple[int, int]]]:
    """The index's names, and the start and step of an evenly spaced one, which has no column."""
    levels = (schema.pandas_metadata or {}).get("index_columns", [])
    ranges = {
        str(level["name"]): (level["start"], level["step"])
        for level in levels
        if isinstance(level, dict) and level["name"] not in (None, *schema.names)
    }
    return [*(level for level in levels if isinstance(level, str)), *ranges], ranges


def _add_ids(values: Any, name: str, collector: Collector, column: Growing) -> None:
    from pyarrow import types

    if types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if types.is_integer(values.type) or types.is_floating(values.type):
        collector.add_integers(column, id_array(values.to_numpy(), name))
        return
    texts = values.cast("large_string")
    if collector.ids == "str":
        collector.add_texts(column, texts)
    else:
        collector.add_cells(column, texts.to_pylist(), [0] * len(texts))
