"""Rows from Python: dicts, a pandas or polars frame, or a Hugging Face dataset.

Neither pandas nor datasets is imported. Whoever has one of their objects has imported them already.
"""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from autoctx.core import limits
from autoctx.core.attachments import as_png
from autoctx.core.limits import TOO_DEEP
from autoctx.core.text import brief
from autoctx.scenarios.data.formats import check_shape, inline
from autoctx_runtime.errors import InputError

NAME = "the data"


def as_json(given: object) -> str:
    rows = list(islice(_rows(given), limits.ROWS + 1))
    check_shape(len(rows), 1, NAME)
    try:
        return json.dumps(rows, default=_plain)
    except (TypeError, ValueError, RecursionError) as error:
        cause = TOO_DEEP if isinstance(error, RecursionError) else error
        raise InputError(f"The data cannot be written as JSON: {cause}.") from error


def _is(given: object, module: str, *classes: str) -> bool:
    found = (getattr(sys.modules.get(module), name, None) for name in classes)
    return isinstance(given, tuple(filter(None, found)))


def _rows(given: Any) -> Iterable[object]:
    if _is(given, "datasets", "DatasetDict", "IterableDatasetDict"):
        splits = [*map(str, given)]
        raise InputError(
            f"The data has the splits {brief(', '.join(splits))}. Give one, such as "
            f"data[{next(iter(splits), 'train')!r}]: autoctx seals a part of it by itself."
        )
    if _is(given, "datasets", "Dataset", "IterableDataset"):
        return _of_dataset(given)
    if _is(given, "pandas", "DataFrame"):
        return _of_pandas(given)
    if _is(given, "polars", "DataFrame", "LazyFrame"):
        return _of_polars(given)
    if isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise InputError(
            f"The data is a {type(given).__name__}. Give a list of dicts, one for each row, or a pandas or "
            "polars frame, a Hugging Face dataset or a file's path."
        )
    return given


def _of_pandas(frame: Any) -> Iterator[dict[str, object]]:
    """Read by column, which keeps each one's type. A named index is a column too."""
    if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(named)
    names = [" ".join(map(str, n)).strip() if isinstance(n, tuple) else str(n) for n in frame.columns]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{NAME} has two columns named {brief(twice[0])!r}. Rename one.")
    columns = [_cells(column) for _, column in frame.items()]
    return (dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True))


def _cells(column: Any) -> Any:
    """Return a column's cells. One missing value makes floats of its whole numbers, and 1 would read 1.0."""
    known = column.dropna()
    if (
        column.dtype.kind == "f"
        and column.hasnans
        and ((known == known.round()) & (known.abs() < 2**53)).all()
    ):
        column = column.astype("Int64")
    return column.array


def _of_polars(frame: Any) -> Iterable[dict[str, object]]:
    import polars

    as_shown = polars.col(polars.Float32).cast(polars.String).cast(polars.Float64)
    rows: Iterable[dict[str, object]] = (
        frame.lazy().head(limits.ROWS + 1).with_columns(as_shown).collect().iter_rows(named=True)
    )
    return rows


def _of_dataset(dataset: Any) -> Iterator[object]:
    """Read the stored values, so that an image is its file and not its pixels."""
    for batch in dataset.with_format("arrow").iter(batch_size=256):
        for row in batch.to_pylist():
            yield _labelled(row, dataset.features)


def _labelled(value: Any, feature: Any) -> object:
    """Give each ClassLabel its name. Hugging Face writes -1 for a row that has none."""
    if isinstance(value, dict) and isinstance(feature, dict):
        return {name: _labelled(inner, feature.get(name)) for name, inner in value.items()}
    if isinstance(value, list):
        return [_labelled(inner, getattr(feature, "feature", None)) for inner in value]
    if isinstance(value, int) and _is(feature, "datasets", "ClassLabel"):
        return feature.int2str(value) if value >= 0 else None
    if isinstance(value, float) and getattr(feature, "dtype", "") == "float32":
        return _plain(sys.modules["numpy"].float32(value))
    return value


def _plain(value: Any) -> object:
    """Convert what JSON has no form for."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, bytes):
        return inline(value)
    if _is(value, "PIL.Image", "Image"):
        return inline(as_png(value))
    if _is(value, "numpy", "floating"):
        return float(str(value))  # as a float32, 0.1 is 0.10000000149
    if _is(value, "numpy", "datetime64"):
        return None if str(value) == "NaT" else str(value)
    if _is(value, "numpy", "ndarray") and value.ndim:
        return list(value)
    if _is(value, "numpy", "generic", "ndarray"):
        return value.item()
    return sorted(value, key=str) if isinstance(value, set | frozenset) else str(value)
