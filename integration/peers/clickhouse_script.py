"""ClickHouse: runs the statements on standard input, and prints each answer as a line of JSON."""

import json
import sys

from chdb.session import Session

with Session() as session:
    for statement in filter(str.strip, sys.stdin.read().split(";\n")):
        rows = str(session.query(statement, "JSONEachRow")).splitlines()
        if rows:
            print(json.dumps([json.loads(row) for row in rows]))
