"""DuckDB: a report's answer from the store's raw Parquet, for a run on one device.

Usage: duckdb_reports.py REPORT DATA_FOLDER ANSWER_FILE
The answer is the sum of each query's last column, which the benchmark compares with ours.
"""

import sys
from pathlib import Path

import duckdb

WORK = """
CREATE VIEW work AS
SELECT name, kind, start_ns, duration_ns, start_ns + duration_ns AS end_ns
FROM read_parquet('{runs}/*/*/*.gpu.parquet', filename = true) AS spans
JOIN read_parquet('{runs}/*/*/*.activities.parquet', filename = true) AS activities
  ON spans.activity = activities.activity
 AND spans.filename = replace(activities.filename, '.activities.', '.gpu.');
CREATE VIEW raw AS
SELECT start_ns, start_ns + duration_ns AS end_ns FROM '{runs}/*/*/*.gpu.parquet';
"""

BUSY_UNTIL = """
max(end_ns) OVER (ORDER BY start_ns ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
"""

QUERIES = {
    "summary": f"""
        SELECT sum(greatest(end_ns - greatest(start_ns, busy_until), 0))
        FROM (SELECT *, {BUSY_UNTIL} AS busy_until FROM raw)""",
    # Totals only, and names joined after grouping: less than we do, in DuckDB's quickest form.
    "kernels": """
        SELECT name, sum(launches), sum(total)
        FROM (SELECT filename, activity, count(*) AS launches, sum(duration_ns) AS total
              FROM read_parquet('{runs}/*/*/*.gpu.parquet', filename = true) GROUP BY ALL) AS spans
        JOIN read_parquet('{runs}/*/*/*.activities.parquet', filename = true) AS activities
          ON spans.activity = activities.activity
         AND spans.filename = replace(activities.filename, '.activities.', '.gpu.')
        WHERE kind = 'kernel' GROUP BY name""",
    "stalls": """
        SELECT reason, sum(taken)
        FROM (SELECT filename, site, sum(samples) AS taken
              FROM read_parquet('{runs}/*/*/*.samples.parquet', filename = true)
              GROUP BY ALL) AS pcs
        JOIN read_parquet('{runs}/*/*/*.sites.parquet', filename = true) AS sites
          ON pcs.site = sites.site
         AND pcs.filename = replace(sites.filename, '.sites.', '.samples.')
        GROUP BY reason""",
    "gaps": f"""
        SELECT start_ns - {BUSY_UNTIL} AS gap FROM raw ORDER BY gap DESC NULLS LAST LIMIT 20""",
    # Only the time with no kernel running, which is one cell of our report.
    "overlap": f"""
        SELECT (SELECT max(end_ns) - min(start_ns) FROM raw)
             - sum(greatest(end_ns - greatest(start_ns, busy_until), 0))
        FROM (SELECT *, {BUSY_UNTIL} AS busy_until FROM work WHERE kind = 'kernel')""",
}


def main(report: str, data_folder: str, answer_file: str) -> None:
    runs = Path(data_folder) / "runs"
    if report in ("summary", "gaps", "overlap"):
        duckdb.execute(WORK.format(runs=runs))
    rows = duckdb.execute(QUERIES[report].format(runs=runs)).fetchall()
    Path(answer_file).write_text(str(sum(row[-1] for row in rows)))


if __name__ == "__main__":
    main(*sys.argv[1:])
