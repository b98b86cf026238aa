"""The stated limits on input. Each lies well above what real logs hold."""

FIELD_BYTES = 65_536  # in a column that the settings name, unless it holds a list
ROW_BYTES = 4 * 2**20
COLUMNS = 10_000
LIST_LENGTH = 10_000
NESTING = 64
BASKET_ROWS = 100_000
