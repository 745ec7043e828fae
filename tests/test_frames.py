"""Rows from pandas, polars and Hugging Face datasets."""

import json
import subprocess
import sys

import datasets
import numpy as np
import pandas as pd
import polars
import pytest
from attaching import COLOURS, colour_of, picture
from loopback import Say
from PIL import Image
from support import learner, rows

import autoctx
from autoctx.scenarios.data.table import table_of


def cells(given):
    table = table_of(given)
    return [dict(zip(table.header, row, strict=True)) for _, row in table.rows]


COLUMNS = {"text": ["007", "NA"], "label": [1, None], "share": [0.1, None], "tags": [["a", "b"], []]}
WANTED = [
    {"text": "007", "label": "1", "share": "0.1", "tags": '["a", "b"]'},
    {"text": "NA", "label": "", "share": "", "tags": "[]"},
]
NUMPY = [
    {"text": np.str_("007"), "label": np.int64(1), "share": np.float32(0.1), "tags": np.array(["a", "b"])},
    {"text": "NA", "label": pd.NA, "share": np.float32("nan"), "tags": np.array([])},
]
GIVEN = {
    "pandas": lambda: pd.DataFrame(COLUMNS).astype({"share": "float32"}),
    "pandas, indexed": lambda: pd.DataFrame(COLUMNS).set_index("text"),
    "pandas on arrow": lambda: pd.DataFrame(COLUMNS).convert_dtypes(dtype_backend="pyarrow"),
    "polars": lambda: polars.DataFrame(COLUMNS).cast({"share": polars.Float32}),
    "polars, lazy": lambda: polars.LazyFrame(COLUMNS),
    "dataset": lambda: datasets.Dataset.from_dict(COLUMNS).cast_column("share", datasets.Value("float32")),
    "dataset as numpy": lambda: datasets.Dataset.from_dict(COLUMNS).with_format("numpy"),
    "streamed dataset": lambda: datasets.Dataset.from_dict(COLUMNS).to_iterable_dataset(),
    "numpy values": lambda: iter(NUMPY),
}


@pytest.mark.parametrize("kind", GIVEN)
def test_each_kind_gives_the_same_cells(kind):
    assert cells(GIVEN[kind]()) == WANTED


def test_class_labels_have_their_names_at_any_depth():
    names = datasets.ClassLabel(names=["bad", "good"])
    features = datasets.Features({"label": names, "spans": datasets.List({"kind": names})})
    columns = {"label": [0, 1, -1], "spans": [[], [{"kind": 1}], []]}
    assert cells(datasets.Dataset.from_dict(columns, features).select([2, 1])) == [
        {"label": "", "spans": "[]"},
        {"label": "good", "spans": json.dumps([{"kind": "good"}])},
    ]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (datasets.DatasetDict(test=datasets.Dataset.from_dict(COLUMNS)), r"Give one, such as data\['test'\]"),
        (COLUMNS, "The data is a dict. Give a list of dicts"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "two columns named 'a'"),
        (pd.DataFrame(), "is empty"),
    ],
)
def test_what_is_no_table_is_refused_with_the_fix(given, message):
    with pytest.raises(autoctx.InputError, match=message):
        table_of(given)


@pytest.mark.long
@pytest.mark.parametrize("make", [pd.DataFrame, polars.DataFrame, datasets.Dataset.from_list])
def test_a_frame_is_improved_and_evaluated(workspace, make):
    assert autoctx.evaluate(make(rows(20)), agent=learner).score == 0
    assert autoctx.improve(make(rows()), agent=learner, gens=2).promoted


def test_images_of_a_dataset_of_its_parquet_file_and_of_pillow_reach_the_model(workspace, model):
    model.roles["agent"] = lambda seen: Say(colour_of(seen.files[0]))
    (workspace / "0.png").write_bytes(picture(0))
    features = datasets.Features({"image": datasets.Image(), "label": datasets.Value("string")})
    images = [{"bytes": None, "path": "0.png"}, {"bytes": picture(1), "path": "gone.png"}]
    dataset = datasets.Dataset.from_dict({"image": images, "label": COLOURS}, features)
    dataset.to_parquet("data.parquet")
    drawn = [{"image": Image.new("RGB", (4, 4), colour), "label": colour} for colour in COLOURS]
    assert [autoctx.evaluate(given).score for given in (dataset, "data.parquet", drawn)] == [1, 1, 1]


def test_reading_rows_imports_none_of_those_libraries():
    code = "import sys; from autoctx.scenarios.data.table import table_of; table_of([{'a': {1}}]); "
    code += "print({'pandas', 'datasets', 'PIL', 'pypdf'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
