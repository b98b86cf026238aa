"""A query in a database: in DuckDB's own files, and in any other through its ADBC driver."""

import importlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, unquote

import duckdb
import pyarrow as pa

from streamrec.errors import InputError
from streamrec.pipelines.reading.batches import gathered, scan_rows
from streamrec.pipelines.reading.paths import Place, Unreachable, public_name
from streamrec.pipelines.reading.pieces import Request, Scan
from streamrec.pipelines.reading.sql.quoting import enclosed, literal, quoted
from streamrec.rows.columns import locate, require
from streamrec.settings.addresses import VARIABLE, is_address, passwords

CURSOR = "streamrec_cursor"  # the column that `Session.rows` adds

_EXTRAS = {"postgresql": "'streamrec[postgres]'", "sqlite": "'streamrec[sqlite]'"}


def engine_of(path: str) -> str:
    """The kind of database at a path, such as "postgresql". Empty if there is none."""
    if is_address(path):
        scheme = re.split("[:+]", _expanded(path))[0].lower()
        return "postgresql" if scheme == "postgres" else scheme
    with suppress(OSError), open(path, "rb") as file:
        start = file.read(16)
        return "sqlite" if start == b"SQLite format 3\0" else "duckdb" if start[8:12] == b"DUCK" else ""
    return ""


@dataclass(frozen=True)
class Database:
    """A query, and where it runs. `name` is its setting. Only `session` fills in the address's variables."""

    name: str
    address: str
    text: str

    def scan(self, place: Place, request: Request) -> Scan:
        """Run the whole query."""
        with self.session() as session:
            return scan_rows(session.rows(request), request, self.name)

    @contextmanager
    def session(self) -> Iterator["Session"]:
        """A connection that changes nothing. A fault becomes one message, which holds no password."""
        engine, shown = engine_of(self.address), public_name(self.address)
        driver, faults = _driver(engine, shown)
        try:
            connection = _connect(driver, engine, _expanded(self.address))
        except faults as error:
            raise Unreachable(
                f"Cannot connect to {shown}: {self._cause(error)}. "
                "Check the address, the server and the password."
            ) from None
        try:
            with closing(connection), closing(connection.cursor()) as cursor:
                yield Session(self, engine, cursor)
        except faults as error:
            # A lost connection looks like a wrong query, so `watch` tries either again.
            raise Unreachable(f"{self.name} failed in {shown}: {self._cause(error)}.") from None

    def _cause(self, error: Exception) -> str:
        text = re.sub(r"(?s)\s(LINE \d+:|Query was:|query: select).*", "", str(error))
        secrets = passwords(_expanded(self.address))
        for secret in sorted({*secrets, *map(unquote, secrets)}, key=len, reverse=True):
            text = text.replace(secret, "***")
        return " ".join(text.split())[:600].rstrip(".?")


@dataclass
class Session:
    """Runs statements around the user's query."""

    database: Database
    engine: str
    _cursor: Any

    def one(self, columns: Sequence[str]) -> list[Any]:
        """Some aggregates of the query's rows."""
        self._cursor.execute(f"select {', '.join(columns)} from {enclosed(self.database.text)}")
        return list(self._cursor.fetchall()[0])

    def column(self, name: str, setting: str) -> str:
        """One of the query's columns in SQL."""
        header = self._schema().names
        require(header, {name: setting}, self.database.name)
        return quoted(header[locate(header, [name], self.database.name)[name]])

    def rows(self, request: Request, cursor: str = "", condition: str = "") -> Iterator[pa.Table]:
        """The wanted columns of the rows that meet a condition, beside any `cursor` and in its order."""
        schema, name = self._schema(), self.database.name
        require(schema.names, request.wanted, name)
        columns = [
            f"{self._readable(schema[place])} as {quoted(wanted)}"
            for wanted, place in locate(schema.names, request.wanted, name).items()
        ]
        if cursor:
            form = "nullif(quote(source.{}), 'NULL')" if self.engine == "sqlite" else "source.{}"
            columns.append(f"{form.format(cursor)} as {quoted(CURSOR)}")
        statement = f"select {', '.join(columns)} from {enclosed(self.database.text)}"
        statement += f" where {condition}" * bool(condition) + f" order by source.{cursor}" * bool(cursor)
        if (
            self.engine == "sqlite"
        ):  # its driver goes by the first rows, and takes a column of nulls for numbers
            statement = f"select {', '.join(['char()'] * len(columns))} union all select * from ({statement})"
            names = [*locate(schema.names, request.wanted, name), CURSOR][: len(columns)]
            batches = (
                batch.rename_columns(names)[0 if at else 1 :] for at, batch in enumerate(self._run(statement))
            )
            return gathered(batches, request)
        return gathered(self._run(statement), request)

    def bound(self, value: Any) -> str:
        """A value of the column CURSOR in SQL."""
        return str(value) if self.engine == "sqlite" or isinstance(value, int) else literal(str(value))

    def _schema(self) -> pa.Schema:
        rows = self._run(f"select * from {enclosed(self.database.text)} where 1 = 0")
        return rows.read_all().schema

    def _run(self, statement: str) -> pa.RecordBatchReader:
        if self.engine == "duckdb":
            return self._cursor.sql(statement).to_arrow_reader(2**15)
        self._cursor.execute(statement)
        return self._cursor.fetch_record_batch()

    def _readable(self, field: pa.Field) -> str:
        """A column as text if Arrow has no plain type for it, as for UUID, or if it is SQLite's."""
        opaque = isinstance(field.type, pa.BaseExtensionType) or pa.types.is_binary(field.type)
        name = f"source.{quoted(field.name)}"
        return f"cast({name} as varchar)" if opaque or self.engine == "sqlite" else name


def _driver(engine: str, shown: str) -> tuple[Any, tuple[type[Exception], ...]]:
    """A module with `connect`, and the errors that it raises."""
    if engine == "duckdb":
        return duckdb, (duckdb.Error, OSError)
    if not re.fullmatch("[a-z][a-z0-9]{1,19}", engine) or (
        "://" not in _expanded(shown) and is_address(shown)
    ):
        raise InputError(f"{shown} is no database's address. Write one such as postgresql://user@host/shop.")
    try:
        driver = importlib.import_module(f"adbc_driver_{engine}.dbapi")
    except ImportError:
        package = _EXTRAS.get(engine, f"adbc-driver-{engine}")
        raise InputError(
            f"Reading {shown} needs an ADBC driver for {engine}: pip install {package}."
        ) from None
    return driver, (driver.Error, OSError, pa.ArrowException)


def _connect(driver: Any, engine: str, address: str) -> Any:
    if engine == "duckdb":
        return driver.connect(address, read_only=True, config={"autoinstall_known_extensions": False})
    if engine == "sqlite":
        connection = driver.connect(f"file:{quote(address)}?mode=ro")
        setup = "pragma busy_timeout = 10000"
    elif engine == "postgresql":
        address = "postgresql://" + address.partition("://")[2]
        patience = (
            "" if "connect_timeout" in address else f"{'&' if '?' in address else '?'}connect_timeout=10"
        )
        connection, setup = driver.connect(address + patience), "set transaction read only"
    else:
        return driver.connect(address)
    with connection.cursor() as cursor:
        cursor.execute(setup)
    return connection


def _expanded(address: str) -> str:
    def value(found: re.Match[str]) -> str:
        if found[1] not in os.environ:
            raise InputError(
                f"{public_name(address)} names the environment variable {found[1]}, which is not set."
            )
        return os.environ[found[1]] if found[0] == address else _escaped(os.environ[found[1]])

    return VARIABLE.sub(value, address) if is_address(address) else address


def _escaped(text: str) -> str:
    return quote(text, safe="")
