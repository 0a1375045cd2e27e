"""`nsys-ai summary`, in the mode that it recommends for a single command.

Left alone, its DuckDB downloads the SQLite extension. Here the extension comes from PyPI, and
DuckDB may install nothing.
"""

import os
import sys
from importlib.resources import files

import duckdb
from nsys_ai.cli.app import main

EXTENSION = files("duckdb_extension_sqlite_scanner").joinpath(
    f"extensions/v{duckdb.__version__}/sqlite_scanner.duckdb_extension"
)
connect = duckdb.connect


def connect_offline() -> duckdb.DuckDBPyConnection:
    database = connect(config={"autoinstall_known_extensions": False})
    database.load_extension(str(EXTENSION))
    return database


duckdb.connect = connect_offline
os.environ["NSYS_AI_CACHE_MODE"] = "direct"
sys.argv.insert(1, "summary")
main()
