"""A request's lot is drawn from its trace id, so it is always in a sample or always out."""

from django.db.models import F, FloatField, Func, Q
from django.db.models.lookups import LessThan


class Lot(Func):
    """From 0 up to 100. A smaller sample lies within every larger one."""

    output_field = FloatField()
    template = "((uuid_hash_extended(%(expressions)s, 0) & 4294967295) / 42949672.96::float)"

    def __init__(self) -> None:
        super().__init__(F("trace_id"))


def sampled(percent: float) -> Q:
    return Q(LessThan(Lot(), percent))
