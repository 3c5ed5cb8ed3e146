"""Real databases behind one function: load a frame as the table t, and evaluate an expression for each row."""

import json
import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb
import pandas as pd
import pytest


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def run_sqlite(expression, rows):
    def cells(column):
        if column.dtype.kind == "m":
            column = column / pd.Timedelta(1, "us")
        values = column.astype(object).where(column.notna(), None).tolist()
        return [value.isoformat() if isinstance(value, pd.Timestamp) else value for value in values]

    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE t ({', '.join(map(quoted, rows))})")
        records = zip(*(cells(rows[name]) for name in rows), strict=True)
        database.executemany(f"INSERT INTO t VALUES ({', '.join('?' * rows.shape[1])})", records)
        return [row[0] for row in database.execute(f"SELECT {expression} FROM t ORDER BY rowid")]


def run_duckdb(expression, rows):
    with duckdb.connect(config={"threads": 1}) as database:
        database.from_df(rows).create("t")
        return [row[0] for row in database.execute(f"SELECT {expression} AS answer FROM t").fetchall()]


POSTGRESQL_TYPES = {"f": "float8", "i": "bigint", "b": "boolean", "M": "timestamp", "m": "interval", "O": "text"}


class PostgreSQLError(Exception):
    pass


DATABASE_ERRORS = (sqlite3.Error, duckdb.Error, PostgreSQLError)


@contextmanager
def postgresql_server():
    """Start a server that listens only on a socket in a temporary folder. Yields a function like the two above.

    That function also takes the columns' SQL types by name, and statements to run first.
    """
    found = [*map(Path, filter(None, [shutil.which("initdb")])), *Path("/usr/lib/postgresql").glob("*/bin/initdb")]
    if not found:
        pytest.skip("no PostgreSQL server is installed (Debian's postgresql)")
    programs = found[0].resolve().parent
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short, which pytest's folders are not.

        def call(program, *arguments, script=None):
            environment = {"PGHOST": folder, "PGUSER": "test", "PGDATA": f"{folder}/data", "PGCLIENTENCODING": "UTF8"}
            options = {"user": user, "cwd": folder, "env": environment, "capture_output": True, "encoding": "utf-8"}
            result = subprocess.run([programs / program, *arguments], input=script, **options)
            if result.returncode:
                raise PostgreSQLError(result.stderr[:2000])
            return result.stdout

        def run(expression, rows, types=None, setup=""):
            kinds = {name: rows[name].dtype.kind for name in rows}
            types = types or {name: POSTGRESQL_TYPES[kind] for name, kind in kinds.items()}
            columns = ", ".join(f"{quoted(name)} {types[name]}" for name in rows)
            rows = rows.astype({name: float for name, kind in kinds.items() if kind == "f"})
            # PostgreSQL fills gaps in earlier pages, so the rows need numbers to come back in their order.
            script = (
                f"{setup}CREATE TEMPORARY TABLE t (place bigint, {columns});"
                "COPY t FROM STDIN (FORMAT csv, NULL 'NULL');\n"
                f"{rows.reset_index(drop=True).to_csv(header=False, na_rep='NULL')}\\.\n"
                f"SELECT to_json({expression}) FROM t ORDER BY place;"
            )
            output = call("psql", "-XqAt", "-v", "ON_ERROR_STOP=1", "postgres", script=script)
            return [json.loads(line) for line in output.splitlines()]

        if user:
            shutil.chown(folder, user)
        call("initdb", "--no-sync", "--no-locale", "--encoding=UTF8", "--auth=trust", "--username=test")
        settings = f"-k {folder} -c listen_addresses= -c fsync=off -c jit=off"
        call("pg_ctl", "start", "--wait", "--log=log", "-o", settings)
        try:
            yield run
        finally:
            call("pg_ctl", "stop", "--mode=immediate")
