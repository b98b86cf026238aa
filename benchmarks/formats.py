"""How many of the public format tests (csv-spectrum, parquet-testing) read to their expected values."""

import argparse
import csv
import json
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from streamrec.pipelines.reading.files import scan_file
from streamrec.pipelines.reading.paths import find_places
from streamrec.pipelines.reading.pieces import ReadRequest
from streamrec.rows import id_text
from streamrec.rows.values import as_texts


def read(path, names):
    """Columns as `fit` reads them."""
    (place,) = find_places(str(path))
    tables = [piece.read() for piece in scan_file(place, ReadRequest(dict.fromkeys(names, ""))).pieces]
    return {
        name: [text or "" for table in tables for text in as_texts(table[name].combine_chunks()).to_pylist()]
        for name in names
    }


def expected_of_csv(path):
    rows = json.loads((path.parent.parent / "json" / f"{path.stem}.json").read_text(encoding="utf-8"))
    return {name: [row[name] for row in rows] for name in rows[0]}


def expected_of_parquet(path):
    """The published values, or where there are none, each cell as pyarrow's own reader gives it."""
    table, published = pq.read_table(path), path.with_name(f"{path.stem}_expect.csv")
    if published.exists():
        with open(published, newline="", encoding="utf-8") as file:
            _, *rows = csv.reader(file)
        return {name: [cell.strip() for cell in cells] for name, cells in zip(table.column_names, zip(*rows))}
    frame = table.flatten().to_pandas(integer_object_nulls=True)
    return {
        name: [
            "" if cell is pd.NaT else id_text(cell)
            for cell in frame[name].to_numpy(object if frame[name].dtype.kind == "M" else None)
        ]
        for name in frame
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds format-tests")
    folder = parser.parse_args().data / "format-tests"
    suites = {"csv-spectrum/csvs/*.csv": expected_of_csv, "parquet-testing/*.parquet": expected_of_parquet}
    for pattern, expected_of in suites.items():
        paths = sorted(folder.glob(pattern))
        wrong = [path.name for path in paths if read(path, expected := expected_of(path)) != expected]
        print(f"{pattern}: {len(paths) - len(wrong)} of {len(paths)} read to their expected values", *wrong)


if __name__ == "__main__":
    main()
