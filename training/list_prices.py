"""Build the table of list prices that ships with foresail.

    python training/list_prices.py instances.parquet aws=2026-07 gcp=2026-08 azure=2026-06

The input has a row for each cloud, region and name, with the columns of `FACTS`, and `price` and `spot_price`
in dollars an hour. Each cloud's month is that of its prices.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

from foresail import nodes

TABLE = Path(nodes.__file__).with_name("list_prices.npz")
FACTS = {"cpu": "i4", "memory_gib": "f8", "gpu": "f4", "gpu_model": str, "arch": str, "max_pods": "i4"}


def arrays_of(cloud, month, rows):
    """One cloud's prices as types × regions, with NaN where a type is not offered."""
    names, type_of = np.unique(rows["name"].to_numpy().astype(str), return_inverse=True)
    regions, region_of = np.unique(rows["region"].to_numpy().astype(str), return_inverse=True)
    arrays = {"month": np.array(month), "names": names, "regions": regions}
    facts = rows.fill_null("")[np.unique(type_of, return_index=True)[1]]
    arrays |= {column: facts[column].to_numpy().astype(kind) for column, kind in FACTS.items()}
    for column in ("price", "spot_price"):
        arrays[column] = np.full((len(names), len(regions)), np.nan, "f4")
        amounts = rows[column].to_numpy()
        arrays[column][type_of, region_of] = np.where(amounts > 0, amounts, np.nan)
    return {f"{cloud}.{key}": array for key, array in arrays.items()}


if __name__ == "__main__":
    listed, table = pl.read_parquet(sys.argv[1]).filter(pl.col("price") > 0), {}
    for cloud, month in (argument.split("=") for argument in sys.argv[2:]):
        table |= arrays_of(cloud, month, listed.filter(cloud=cloud))
    np.savez_compressed(TABLE, **table)
    print(f"{TABLE.name}: {TABLE.stat().st_size / 1000:.0f} kB")
