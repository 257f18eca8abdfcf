"""Queries that are compiled to SQL once, for code that runs on every call.

Building a peewee query costs far more than running it. Parameters and results go through their
fields' `db_value` and `python_value`, as they do in any other query.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import peewee

from portal.base.database import database, is_postgres
from portal.base.database.backends import pending
from portal.base.database.pipeline import Refusal, Sql

Row = TypeVar("Row", bound=peewee.Model)
Converter = Callable[[Any], Any]
#: A query and the values of its parameters, for `read_ahead`.
Read = tuple["Prepared", dict[str, Any]]

# These fields store a value of this type as it is.
_PLAIN_TYPES = {peewee.TextField: str, peewee.DoubleField: float, peewee.IntegerField: int}


def _plain_type(convert: Converter | None) -> type | None:
    """The type of the values for which a field's `db_value` need not be called."""
    field: Any = getattr(convert, "__self__", None)
    if type(field) is peewee.ForeignKeyField:
        field = field.rel_field
    return _PLAIN_TYPES.get(type(field))


def _is_read_as_text(field: Any) -> bool:
    """Most columns are. Both drivers already return them as `str`, so they need no conversion."""
    if type(field) is peewee.ForeignKeyField:
        field = field.rel_field
    is_text = isinstance(field, peewee.TextField)
    return is_text and type(field).python_value is peewee.TextField.python_value


@dataclass(frozen=True)
class _Placeholder:
    """Stands in a compiled query's parameter list for a value that each run supplies."""

    name: str
    to_database: Converter | None


class _Param(peewee.ColumnBase):
    def __init__(self, name: str, field: Any = None) -> None:
        super().__init__()
        self.name = name
        self.field = field

    def __sql__(self, context: Any) -> Any:
        # In a comparison, peewee's context holds the converter of the field on the other side.
        to_database = self.field.db_value if self.field else context.state.converter
        return context.value(_Placeholder(self.name, to_database), converter=False)


def param(name: str, field: Any = None) -> Any:
    """A named parameter of a prepared query. Pass its value as a keyword argument to each run.

    Name its `field` where that is not evident: in a nested UPDATE, or beside an expression.
    """
    return _Param(name, field)


class _Statement:
    """A query compiled for one kind of database."""

    def __init__(self, query: Any) -> None:
        if isinstance(query, peewee.Update):
            for field, value in query._update.items():  # type: ignore[attr-defined]
                if isinstance(value, _Param):
                    value.field = field
        sql, self._params = query.sql()
        self.sql = Sql(sql)
        self._placeholders = [
            (index, each.name, each.to_database, _plain_type(each.to_database))
            for index, each in enumerate(self._params)
            if isinstance(each, _Placeholder)
        ]
        self._query = query
        self._converters: list[tuple[int, Converter]] | None = None

    def params(self, values: dict[str, Any]) -> list[Any]:
        params = list(self._params)
        for index, name, convert, plain_type in self._placeholders:
            value = values[name]
            if convert and value is not None and type(value) is not plain_type:
                value = convert(value)
            params[index] = value
        return params

    def execute(self, values: dict[str, Any]) -> Any:
        return database.obj.execute_sql(self.sql, self.params(values))

    def fetch(self, values: dict[str, Any]) -> list[tuple[Any, ...]]:
        params = self.params(values)
        fetched = pending.fetched.pop((self.sql, *params), None) if pending.fetched else None
        cursor = fetched or database.obj.execute_sql(self.sql, params)
        if self._converters is None:
            self._converters = self._find_converters(cursor)
        rows = []
        for stored in cursor.fetchall():
            row = list(stored)
            for index, convert in self._converters:
                row[index] = convert(row[index])
            rows.append(tuple(row))
        return rows

    def _find_converters(self, cursor: Any) -> list[tuple[int, Converter]]:
        """The conversions that peewee would apply to the result, by column index."""
        wrapper = self._query.tuples()._get_cursor_wrapper(cursor)
        wrapper.initialize()
        return [
            (index, convert)
            for index, convert in enumerate(wrapper.converters)
            if convert and not _is_read_as_text(wrapper.fields[index])
        ]


class Prepared:
    """A model's query with `param`s. It is compiled at its first use on each kind of database."""

    def __init__(self, build: Callable[[], Any]) -> None:
        self._build = build
        self._statements: dict[type, _Statement] = {}

    def _statement(self) -> _Statement:
        kind = type(database.obj)
        if kind not in self._statements:
            self._statements[kind] = _Statement(self._build())
        return self._statements[kind]

    def run(self, **values: Any) -> Any:
        """Execute a write. Returns the cursor, for its `rowcount`."""
        return self._statement().execute(values)

    def defer(self, **values: Any) -> None:
        """Execute a write at the latest before the transaction's next statement or its commit.

        It shares that one's round trip to PostgreSQL, and its error is raised then.
        """
        statement = self._statement()
        database.obj.defer_sql(statement.sql, statement.params(values))

    def require(self, refusal: Refusal, /, **values: Any) -> None:
        """Raise `refusal()` unless a SELECT finds a row, or a write without RETURNING changes one.

        The error must end the transaction, or the savepoint.
        """
        statement = self._statement()
        database.obj.defer_sql(statement.sql, statement.params(values), refusal)

    def read(self, **values: Any) -> Read:
        return self, values

    def rows(self, **values: Any) -> list[Any]:
        """All rows as tuples, converted as `query.tuples()` would convert them."""
        return self._statement().fetch(values)

    def value(self, **values: Any) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(**values)
        return rows[0][0] if rows else None


@contextmanager
def read_ahead(*reads: Read) -> Iterator[None]:
    """Fetch in one round trip, and in this order, what the block is likely to ask for.

    The first query in the block with the same values gets the result, unless a transaction has
    begun since. SQLite has no round trips, so there this does nothing.
    """
    if not is_postgres() or pending.callbacks is not None:
        yield
        return
    statements = [(query._statement(), values) for query, values in reads]
    database.obj.fetch_ahead([(each.sql, each.params(values)) for each, values in statements])
    try:
        yield
    finally:
        pending.fetched = {}


def _instance(model: type[Row], data: dict[str, Any]) -> Row:
    """A saved instance, made without the cost of `Model.__init__` and its defaults."""
    row = model.__new__(model)
    row.__dict__.update(__data__=data, _dirty=set(), __rel__={})
    return row


def copy_of(row: Row) -> Row:
    return _instance(type(row), dict(row.__data__))


class Reader(Generic[Row]):
    """Makes instances from `Prepared.rows` that start with all of a model's columns."""

    def __init__(self, model: type[Row]) -> None:
        fields = model._meta.sorted_fields
        self._model = model
        self._names = [field.name for field in fields]
        self.width = len(fields)

    def __call__(self, columns: Sequence[Any]) -> Row:
        return _instance(self._model, dict(zip(self._names, columns, strict=False)))


class Select(Prepared, Generic[Row]):
    """A prepared `model.select().where(...)` that returns instances."""

    def __init__(self, model: type[Row], where: Callable[[], Any]) -> None:
        super().__init__(lambda: model.select().where(where()))
        self._read = Reader(model)

    def all(self, **values: Any) -> list[Row]:
        return [self._read(row) for row in self.rows(**values)]

    def first(self, **values: Any) -> Row | None:
        rows = self.rows(**values)
        return self._read(rows[0]) if rows else None


class Insert(Prepared, Generic[Row]):
    """A prepared, deferred INSERT of a whole row, with the model's defaults.

    `computed` gives expressions for some of its columns, which the returned row then lacks.
    """

    def __init__(self, model: type[Row], **computed: Any) -> None:
        fields = [f for f in model._meta.sorted_fields if not f.auto_increment]
        row = {f: computed.get(f.name, _Param(f.name, f)) for f in fields}
        super().__init__(lambda: model.insert(row).returning())
        self._model = model
        self._blank = dict.fromkeys(field.name for field in fields)

    def __call__(self, **values: Any) -> Row:
        data = self._blank | self._model._meta.get_default_dict() | values
        self.defer(**data)
        return _instance(self._model, data)
