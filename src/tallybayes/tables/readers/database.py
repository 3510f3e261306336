"""The readers of SQL databases. A query cannot modify the database."""

import re
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any
lazy import sqlite3

lazy import sqlalchemy

from tallybayes.tables.locations import ReadError
from tallybayes.tables.readers.python_values import build_frame
from tallybayes.tables.results import RawTable

SQLITE_MAGIC = b"SQLite format 3\0"

_SERVER_DIALECTS = ("postgresql", "mysql", "mariadb")
_COMMENT = r"--[^\r\n]*+|/\*(?>.*?\*/)"
_LEADING_COMMENTS = re.compile(rf"(?s)\A(?:[\s\ufeff]|{_COMMENT})*+")
_TERMINATOR = re.compile(rf"(?s);(?:[\s;]|{_COMMENT})*+\Z")
_SELECT_START = re.compile(rf"(?is)(?:[\s(]|{_COMMENT})*+(?:select|with|values|table)\b")
_LIST_SQLITE_TABLES = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view')"


def read_sqlite(path: Path, query: str | None) -> RawTable:
    """Run `query` on a SQLite file."""
    uri = _make_read_only_uri(path.resolve().as_uri())
    try:
        with closing(sqlite3.connect(uri, uri=True)) as connection:
            if not query:
                table_names = [name for (name,) in connection.execute(_LIST_SQLITE_TABLES)]
                raise ReadError("tables.database.query_required_for_tables", names=table_names)
            # A read-only connection would still let ATTACH and VACUUM INTO write files.
            connection.set_authorizer(_authorize_reads)
            cursor = connection.execute(query)
            names = [column[0] for column in cursor.description or ()]
            return _build_table(names, cursor.fetchall(), "sqlite")
    except sqlite3.Error as error:
        reason = str(error).rstrip(".")
        if "authoriz" in reason:
            raise ReadError("tables.database.query_denied", reason=reason) from error
        raise ReadError("tables.database.query_failed", reason=reason) from error


def _authorize_reads(action: int, *_arguments: str | None) -> int:
    is_read = action in (
        sqlite3.SQLITE_SELECT,
        sqlite3.SQLITE_READ,
        sqlite3.SQLITE_FUNCTION,
        sqlite3.SQLITE_RECURSIVE,
    )
    return sqlite3.SQLITE_OK if is_read else sqlite3.SQLITE_DENY


def _make_read_only_uri(file_uri: str) -> str:
    """Return a SQLite URI. It cannot have a host, so that of a UNC path moves into the path.

    >>> [_make_read_only_uri(uri) for uri in ("file:///C:/a.db", "file://host/data/a.db")]
    ['file:///C:/a.db?mode=ro', 'file:////host/data/a.db?mode=ro']
    """
    return re.sub("^file://(?!/)", "file:////", file_uri) + "?mode=ro"


def read_database_server(url: str, query: str | None) -> RawTable:
    """Run `query` on PostgreSQL, MySQL or MariaDB, in a read-only transaction."""
    url = re.sub(r"^postgres(ql)?://", "postgresql+psycopg://", url)
    dialect = re.split(r"[+:]", url)[0]
    if dialect not in _SERVER_DIALECTS:
        raise ReadError("tables.database.unsupported_scheme")
    query = _validate_server_query(query)
    try:
        create_engine = sqlalchemy.create_engine  # resolves the import of the optional dependency
    except ImportError:
        raise ReadError("tables.database.missing_extra") from None
    try:
        with create_engine(url, poolclass=sqlalchemy.NullPool).connect() as connection:
            connection.exec_driver_sql("SET TRANSACTION READ ONLY")
            result = connection.execution_options(no_parameters=True).exec_driver_sql(query)
            return _build_table(list(result.keys()), result.fetchall(), dialect)
    except ImportError as error:
        raise ReadError("tables.database.missing_driver", reason=str(error)) from None
    except sqlalchemy.exc.DBAPIError as error:
        reason = str(error.orig).splitlines()[0].rstrip(".")
        raise ReadError("tables.database.query_failed", reason=reason) from None
    except sqlalchemy.exc.SQLAlchemyError, ValueError:
        raise ReadError("tables.database.invalid_url") from None


def _validate_server_query(query: str | None) -> str:
    """Return `query` without outer comments and semicolons, if it is one SELECT statement."""
    if not query:
        raise ReadError("tables.database.query_required")
    query = _TERMINATOR.sub("", _LEADING_COMMENTS.sub("", query))
    # A second statement could end the read-only transaction.
    if ";" in query or not _SELECT_START.match(query):
        raise ReadError("tables.database.not_single_select")
    return query


def _build_table(names: list[str], rows: Sequence[Sequence[Any]], dialect: str) -> RawTable:
    return RawTable(build_frame(names, zip(*rows, strict=True)), {"format": dialect})
