"""Read-only queries of SQL databases."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, time, timedelta
from decimal import Decimal

import pytest

from tallybayes.exceptions import InputError
from tallybayes.tables import read_table
from tallybayes.tables.readers.database import _validate_server_query
from tallybayes.tables.readers.python_values import build_frame


@pytest.fixture
def database_path(tmp_path):
    path = tmp_path / "shop #1.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(
            "CREATE TABLE sales (x, y); INSERT INTO sales VALUES (1, 'a'), (2.5, 'b'), ('', NULL)"
        )
    return path


@pytest.mark.parametrize("prefix", ["", "sqlite:///"])
def test_sqlite_path_or_url(database_path, prefix):
    frame = read_table(f"{prefix}{database_path}", query="SELECT * FROM sales;")
    assert frame.rows() == [(1, "a"), (2.5, "b"), (None, None)]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (None, 'requires query.*"sales"'),
        ("SELECT * FROM sails", "no such table"),
        ("SELECT * FROM sales WHERE 0", "no rows"),
        ("DELETE FROM sales RETURNING *", "read-only"),
        ("SELECT 1; DROP TABLE sales", "one statement"),
        ("VACUUM INTO '{directory}/copy.db'", "read-only"),
        ("ATTACH '{directory}/new.db' AS new", "read-only"),
    ],
)
def test_invalid_query_writes_no_file(database_path, query, message):
    original_content = database_path.read_bytes()
    with pytest.raises(InputError, match=message):
        read_table(database_path, query=query and query.format(directory=database_path.parent))
    assert database_path.read_bytes() == original_content
    assert list(database_path.parent.iterdir()) == [database_path]


@pytest.fixture
def server_url(tmp_path):
    """Return a URL whose host is an empty socket directory, so that it reaches no server."""
    return f"postgresql://ann:secret@/shop?host={tmp_path}"


@pytest.mark.parametrize("query", ["DROP TABLE sales", "SELECT 1; COMMIT"])
def test_server_query_must_be_one_select(server_url, query):
    with pytest.raises(InputError, match="one SELECT") as error_info:
        read_table(server_url, query=query)
    assert "secret" not in str(error_info.value)


def test_missing_sqlalchemy_error_names_the_extra(server_url):
    # A new process is required, because this one may have resolved the lazy import.
    script = """
import sys
sys.modules["sqlalchemy"] = None
import tallybayes as tb
try:
    tb.read_table(sys.argv[1], query="SELECT 1")
except tb.InputError as error:
    print(error)
"""
    command = [sys.executable, "-c", script, server_url]
    message = subprocess.run(command, capture_output=True, check=True, text=True).stdout
    assert 'requires an extra. Run pip install ".[database]"' in message
    assert "secret" not in message


@pytest.mark.parametrize(
    "query", ["/* daily;\nreport */ SELECT 1", "-- a; b\r\nSELECT 1; -- end", "\ufeffSELECT 1;"]
)
def test_server_query_can_have_outer_comments(query):
    assert _validate_server_query(query) == "SELECT 1"


@pytest.mark.parametrize("query", ["/* SELECT */ DROP TABLE a", "SELECT 1; /* a */ END /* b */"])
def test_comments_do_not_hide_a_statement(query):
    with pytest.raises(InputError, match="one SELECT"):
        _validate_server_query(query)


def test_time_keeps_its_utc_offset():
    assert build_frame(["start"], [[time(8, 30, tzinfo=UTC)]]).item() == "08:30:00+00:00"


def test_driver_values_keep_their_digits_and_types():
    columns = {
        "id": [Decimal(10**19 + 1), Decimal(10**19 + 2), None],
        "short_id": [Decimal(10**17 + 1), Decimal(1), None],
        "price": [Decimal("1.50"), Decimal(2), None],
        "wait": [timedelta(days=1), timedelta(seconds=1.5), None],
        "start": [time(8, 30), time(9), None],
    }
    frame = build_frame(list(columns), columns.values())
    assert frame.row(0) == (str(10**19 + 1), 10**17 + 1, 1.5, timedelta(days=1), time(8, 30))
