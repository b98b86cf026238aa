"""A table of several files, in which a row that overlapping exports repeat stands once.

As without a query, identical rows within one file are several rows. So a row stands as often as the file
with most copies has it. The latest copies are kept, since a later row overrides an earlier one.
"""

from uuid import uuid4

import duckdb

FILE = "streamrec_file"  # the column that names each row's file

# Only rows whose hash occurs in two files are compared whole. Most tables have none.
_REPEATS = """
    with numbered as not materialized (
        select row_number() over () as place, {file} as file, struct_pack(*columns(* exclude {file})) as cells
        from ({rows})
    ), shared as (
        select hash(cells) from numbered group by all having min(hash(file)) < max(hash(file))
    ), copies as (
        select place, cells, row_number() over (partition by cells, file order by place) as copy
        from numbered where hash(cells) in (from shared)
    )
    select place from copies qualify place < max(place) over (partition by cells, copy)"""


def without_overlaps(connection: duckdb.DuckDBPyConnection, rows: str) -> str:
    """SQL for some `rows` in their order, less the repeats and the column FILE."""
    repeats = f"streamrec_repeats_{uuid4().hex}"
    connection.execute(f"create temp table {repeats} as {_REPEATS.format(file=FILE, rows=rows)}")
    if not connection.sql(f"from {repeats} limit 1").fetchall():
        return f"select * exclude {FILE} from ({rows})"
    return f"""
        select * exclude ({FILE}, streamrec_place)
        from (select *, row_number() over () as streamrec_place from ({rows}))
        where streamrec_place not in (from {repeats}) order by streamrec_place"""
