"""Names, texts and queries within SQL."""


def quoted(name: str) -> str:
    """A column's or a table's name in SQL."""
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """A text in SQL."""
    return "'" + text.replace("'", "''") + "'"


def enclosed(query: str) -> str:
    """A user's query as a table within another. It may end in a semicolon or a comment."""
    return f"({query.strip().rstrip(';')}\n) as source"
