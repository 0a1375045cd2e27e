"""DuckDB: one query's single value, from the tables that `gpucollector export` wrote.

Usage: duckdb_sql.py EXPORT_FOLDER QUERY
"""

import sys
from pathlib import Path

import duckdb


def main(export_folder: str, query: str) -> None:
    for file in Path(export_folder).glob("*.parquet"):
        duckdb.read_parquet(str(file)).create_view(file.stem)
    [(value,)] = duckdb.execute(query).fetchall()
    print(value)


if __name__ == "__main__":
    main(*sys.argv[1:])
