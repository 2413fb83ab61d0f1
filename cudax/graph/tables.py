"""Gives graphs and results as pandas or Arrow tables."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from clcuda.cudax.graph.csr import Array

Columns = dict[str, Array]  # a masked element is a missing value


class Tabular:
    def _columns(self) -> Columns:
        raise NotImplementedError

    def to_pandas(self) -> Any:
        """A `pandas.DataFrame` of its own, which may be changed."""
        pandas = _library("pandas", "to_pandas needs pandas: pip install pandas")

        def column(values: Array) -> Any:
            if not np.ma.isMaskedArray(values):
                return values
            missing, data = np.ma.getmaskarray(values), np.ma.getdata(values)
            if data.dtype.kind in "iu":  # NaN would make floats of them, and round large ids
                return pandas.arrays.IntegerArray(data, missing)
            return np.where(missing, np.array(None), data)

        columns = {name: column(values) for name, values in self._columns().items()}
        return pandas.DataFrame(columns, copy=True)

    def to_arrow(self) -> Any:
        """A `pyarrow.Table`."""
        arrow = _library("pyarrow", 'to_arrow needs Arrow: in a clone, pip install ".[graph]"')
        columns = {}
        for name, values in self._columns().items():
            try:
                mask = np.ma.getmaskarray(values) if np.ma.isMaskedArray(values) else None
                columns[name] = arrow.array(np.ma.getdata(values), mask=mask)
            except (arrow.ArrowException, OverflowError) as error:
                raise TypeError(
                    f"Arrow has no one type for the ids in the column {name!r} ({error}); "
                    "to_pandas takes any ids"
                ) from None
        return arrow.table(columns)


def _library(name: str, advice: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ImportError(advice) from error
