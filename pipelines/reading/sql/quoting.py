"""Names, texts and queries within SQL."""

from duckdb import DuckDBPyConnection


def quoted(name: str) -> str:
    """A column's or a table's name in SQL."""
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """A text in SQL."""
    return "'" + text.replace("'", "''") + "'"


def enclosed(query: str) -> str:
    """A user's query as a table within another. It may end in a semicolon or a comment."""
    return f"({query.strip().rstrip(';')}\n) as source"


def set_timezone(connection: DuckDBPyConnection, timezone: str) -> None:
    """Have DuckDB take times without an offset in the settings' zone, and not in the machine's."""
    zone = f"GMT{timezone}" if timezone[0] in "+-" else timezone
    connection.execute(f"set session timezone = {literal(zone)}").fetchall()
