"""A query in a database: in SQLite's and DuckDB's own files, and in any other through its ADBC driver."""

import importlib
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any
from urllib.parse import quote, unquote

import duckdb
import pyarrow as pa

from streamrec.errors import InputError
from streamrec.pipelines.reading.batches import gathered, scan_rows
from streamrec.pipelines.reading.database_files import SqliteConnection, file_engine
from streamrec.pipelines.reading.paths import Place, Unreachable, public_name
from streamrec.pipelines.reading.pieces import ReadRequest, Scan
from streamrec.pipelines.reading.sql.quoting import enclosed, literal, quoted, set_timezone
from streamrec.pipelines.reading.sql.servers import ServerConnection
from streamrec.rows.columns import locate, require
from streamrec.settings.addresses import VARIABLE, is_address, passwords

Run = Callable[[str], pa.RecordBatchReader]  # gives a statement's rows

_BATCH_ROWS = 2**15
# In seconds, unless the address says otherwise. A connection that the network has dropped fails in a minute.
_POSTGRES_OPTIONS = {"connect_timeout": 10, "keepalives_idle": 30, "keepalives_interval": 3}


def engine_of(path: str) -> str:
    """The kind of database at a path, such as "postgresql". Empty if there is none."""
    if is_address(path):
        scheme = re.split("[:+]", _expanded(path))[0].lower()
        return "postgresql" if scheme == "postgres" else scheme
    return file_engine(path)


@dataclass(frozen=True)
class Database:
    """A query, and where it runs. `name` is its setting. Only `session` fills in the address's variables."""

    name: str
    address: str
    text: str
    timezone: str
    lock_seconds: int  # the longest wait for another client's lock

    def scan(self, place: Place, request: ReadRequest) -> Scan:
        """Run the whole query."""
        with self.session() as session:
            return scan_rows(session.rows(request), request, self.name)

    @contextmanager
    def session(self) -> Iterator["Session"]:
        """A connection that changes nothing. A fault becomes one message, which holds no password."""
        engine, shown = engine_of(self.address), public_name(self.address)
        driver = duckdb if engine in ("duckdb", "sqlite") else _adbc_driver(engine, shown)
        faults = (driver.Error, OSError, pa.ArrowException)
        with ExitStack() as opened:
            try:
                run = self._connect(driver, engine, opened)
            except faults as error:
                raise Unreachable(
                    f"Cannot connect to {shown}: {self._cause(error)}. "
                    "Check the address, the server and the password."
                ) from None
            try:
                with opened.pop_all():
                    yield Session(self, engine, run)
            except faults as error:
                # A lost connection looks like a wrong query, so `watch` tries either again.
                raise Unreachable(f"{self.name} failed in {shown}: {self._cause(error)}.") from None

    def _connect(self, driver: Any, engine: str, opened: ExitStack) -> Run:
        address = _expanded(self.address)
        if engine == "sqlite":
            return opened.enter_context(closing(SqliteConnection(address, self.lock_seconds))).run
        if engine == "duckdb":
            options = {"autoinstall_known_extensions": False}
            connection = opened.enter_context(driver.connect(address, read_only=True, config=options))
            set_timezone(connection, self.timezone)
            return lambda statement: connection.sql(statement).to_arrow_reader(_BATCH_ROWS)
        if engine == "postgresql":
            address = "postgresql://" + address.partition("://")[2]
            for name, value in _POSTGRES_OPTIONS.items():
                if f"{name}=" not in address:
                    address += f"{'&' if '?' in address else '?'}{name}={value}"
        server = opened.enter_context(closing(ServerConnection(partial(driver.connect, address))))
        if engine == "postgresql":
            server.run("set transaction read only").read_all()
            # A limit that the address or the role has set stays.
            server.run(
                f"select set_config('lock_timeout', '{self.lock_seconds}s', true) "
                "where current_setting('lock_timeout') = '0'"
            ).read_all()
        return server.run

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
    _run: Run

    def select(self, columns: Sequence[str], clauses: str = "") -> list[tuple[Any, ...]]:
        """A few rows of expressions over the query's rows, as text. `clauses` follow FROM."""
        texts = ", ".join(f"cast({column} as varchar) as c{place}" for place, column in enumerate(columns))
        table = self._run(f"select {texts} from {enclosed(self.database.text)} {clauses}").read_all()
        return list(zip(*(column.to_pylist() for column in table.columns)))

    def field(self, name: str, setting: str) -> pa.Field:
        """The query's column that a setting names."""
        require(self._schema.names, {name: setting}, self.database.name)
        return self._schema.field(locate(self._schema.names, [name], self.database.name)[name])

    def rows(
        self, request: ReadRequest, extra: Mapping[str, str] | None = None, clauses: str = ""
    ) -> Iterator[pa.Table]:
        """The wanted columns of the query's rows, and `extra` expressions by name. `clauses` follow FROM."""
        columns = {name: self.readable(self.field(name, setting)) for name, setting in request.wanted.items()}
        columns |= extra or {}
        listed = ", ".join(f"{expression} as {quoted(name)}" for name, expression in columns.items())
        return gathered(self._run(f"select {listed} from {enclosed(self.database.text)} {clauses}"), request)

    def readable(self, field: pa.Field) -> str:
        """A column in SQL: as text in SQLite, and where Arrow has no plain type for it, as for a UUID."""
        column = source_column(field)
        if (field.metadata or {}).get(b"POSTGRESQL:type") == b"money":  # the driver gives cents
            return f"cast(cast({column} as numeric) as varchar)"
        opaque = isinstance(field.type, pa.BaseExtensionType) or pa.types.is_binary(field.type)
        return f"cast({column} as varchar)" if opaque or self.engine == "sqlite" else column

    def cursor_value(self, field: pa.Field) -> str:
        """A column in SQL, in the form whose values `bound` takes."""
        if self.engine == "sqlite":  # where each cell has a type of its own
            return f"nullif(quote({source_column(field)}), 'NULL')"
        return self.readable(field)

    def bound(self, value: Any) -> str:
        """A value of a cursor in SQL."""
        return str(value) if self.engine == "sqlite" or isinstance(value, int) else literal(str(value))

    def checksum(self, fields: Sequence[pa.Field]) -> str:
        """SQL for a 32-bit hash of some of a row's columns. Empty if none is known for this database."""
        columns = list(map(source_column, fields))
        if self.engine == "postgresql":
            return f"hashtext(cast(row({', '.join(columns)}) as text))"
        if self.engine == "duckdb":
            return f"cast(hash(cast(row({', '.join(columns)}) as varchar)) >> 32 as bigint)"
        if self.engine == "sqlite":
            joined = " || ',' || ".join(f"quote({column})" for column in columns)
            return f"streamrec_crc32(cast({joined} as blob))"
        return ""

    @cached_property
    def _schema(self) -> pa.Schema:
        return self._run(f"select * from {enclosed(self.database.text)} where 1 = 0").read_all().schema


def source_column(field: pa.Field) -> str:
    """One of the query's columns in SQL, as the database has it."""
    return f"source.{quoted(field.name)}"


def _adbc_driver(engine: str, shown: str) -> Any:
    """The module that connects to a kind of server."""
    if not re.fullmatch("[a-z][a-z0-9]{1,19}", engine) or (
        "://" not in _expanded(shown) and is_address(shown)
    ):
        raise InputError(f"{shown} is no database's address. Write one such as postgresql://user@host/shop.")
    try:
        return importlib.import_module(f"adbc_driver_{engine}.dbapi")
    except ImportError:
        package = "'streamrec[postgres]'" if engine == "postgresql" else f"adbc-driver-{engine}"
        raise InputError(
            f"Reading {shown} needs an ADBC driver for {engine}: pip install {package}."
        ) from None


def _expanded(address: str) -> str:
    def value(found: re.Match[str]) -> str:
        if found[1] not in os.environ:
            raise InputError(
                f"{public_name(address)} names the environment variable {found[1]}, which is not set."
            )
        return os.environ[found[1]] if found[0] == address else quote(os.environ[found[1]], safe="")

    return VARIABLE.sub(value, address) if is_address(address) else address
