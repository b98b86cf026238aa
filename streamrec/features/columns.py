"""The layout of a row of stored counters, declared one column at a time."""


class Columns:
    """Gives each declared column its offset in a row.

    Kernels check no bounds, so a column that lay beyond the row's width would overwrite the next row. To rule
    that out, the width is known only once the layout is closed, and a closed layout takes no more columns.

    >>> entry = Columns("entry")
    >>> entry.add("count"), entry.add("minutes", width=2), entry.close()
    (0, 1, 3)
    >>> entry.add("price")
    Traceback (most recent call last):
    ValueError: Declare the column 'price' of the entry before `close()`, which fixed its width at 3.
    """

    def __init__(self, name: str, extends: "Columns | None" = None) -> None:
        """A row that `extends` another begins with that one's columns, so the same kernels can count both."""
        self.name = name
        self.widths: dict[str, int] = {}
        self._closed = False
        if extends is not None:
            extends.close()
            self.widths.update(extends.widths)

    def add(self, name: str, width: int = 1) -> int:
        """Declare a column of `width` words, and return its offset."""
        offset = sum(self.widths.values())
        if self._closed:
            raise ValueError(
                f"Declare the column {name!r} of the {self.name} before `close()`, "
                f"which fixed its width at {offset}."
            )
        if name in self.widths:
            raise ValueError(f"The {self.name} already has a column {name!r}.")
        if width < 1:
            raise ValueError(
                f"The column {name!r} of the {self.name} needs a width of 1 or more, not {width}."
            )
        self.widths[name] = width
        return offset

    def close(self) -> int:
        """End the declarations, and return the width of a row."""
        self._closed = True
        return sum(self.widths.values())
