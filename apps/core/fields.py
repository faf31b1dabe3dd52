from typing import Any

from django.db import models


class Exact(models.DecimalField):
    """A decimal with any number of places, as money needs. Null is unknown."""

    def db_type(self, connection: object) -> str:
        return "numeric"

    def check(self, **kwargs: object) -> list[Any]:
        return []


@models.Field.register_lookup
@models.ForeignObject.register_lookup
class AnyOf(models.Lookup[Any]):
    """`field__any=[…]`: like `in`, with one array in place of a parameter for each value."""

    lookup_name = "any"
    prepare_rhs = False

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, tuple[Any, ...]]:
        column, parameters = self.process_lhs(compiler, connection)
        kind = self.lhs.output_field.cast_db_type(connection)
        return f"{column} = ANY(%s::{kind}[])", (*parameters, list(self.rhs))
