"""The benchmark's tables that no package ships, as inputs.csv lists them.

They are not part of this project, since their licences are unchecked. Each has a public
source, a preparation, and a checksum of its values. Save it as a CSV file, under its
"file" in the folder that SKDISTREG_DATA names, or else in ~/skdistreg_data. The target
is its last column unless the preparation is "none". The command

    python -m benchmarks.common.inputs

says which tables are in place, and how to get the others.
"""

import hashlib
import os
from pathlib import Path

import numpy as np
import pandas as pd

LISTING = Path(__file__).with_name("inputs.csv")


def listing() -> pd.DataFrame:
    """Return what is known of each table, by the name of its file."""
    return pd.read_csv(LISTING, index_col="file", keep_default_na=False)


def checksum(table: pd.DataFrame) -> str:
    """Return a sum of the values, which neither names nor number formats change."""
    digest = hashlib.sha256()
    for _, column in table.items():
        if pd.api.types.is_numeric_dtype(column):
            digest.update(column.fillna(np.inf).to_numpy("<f4").tobytes())
        else:
            digest.update("\n".join(column.fillna("")).encode())
    return digest.hexdigest()[:16]


def load(file: str) -> pd.DataFrame:
    """Read a listed table, and check that it is the one that the results come from."""
    entry, folder = listing().loc[file], os.environ.get("SKDISTREG_DATA")
    path = Path(folder or "~/skdistreg_data", file).expanduser()
    advice = f"Its source is {entry['source']}. Preparation: {entry['preparation']}."
    if not path.is_file():
        raise FileNotFoundError(f"{path} does not exist. {advice}")
    table = pd.read_csv(path, header=0 if entry["header"] else None)
    if checksum(table) != entry["checksum"]:
        raise OSError(f"{path} does not have the expected values. {advice}")
    return table


def main() -> None:
    for file in listing().index:
        try:
            print(f"{file} is in place, with {len(load(file)):,} rows.")
        except OSError as error:
            print(error)


if __name__ == "__main__":
    main()
