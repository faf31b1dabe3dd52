"""Made-up prices for the sample programs. They belong to the organization."""

from decimal import Decimal

from apps.accounts.models import Organization

INPUT_RATES = {
    "basic-clerk": 5,
    "careful-clerk": 15,
    "curt-clerk": 10,
    "hasty-clerk": 8,
    "trainee": 5,
    "bookkeeper": 8,
    "hasty-bookkeeper": 5,
    "file-judge": 1,
    "help-desk": 5,
    "librarian": 8,
    "courtesy-judge": 1,
}
RATES = {
    model: {"input": rate, "output": 4 * rate, "cache_read": Decimal(rate) / 10}
    for model, rate in INPUT_RATES.items()
}


def add_prices(organization: Organization) -> None:
    for model, rates in RATES.items():
        organization.prices.get_or_create(model=model, defaults=rates)


def remove_prices(organization: Organization) -> None:
    """One with other rates is an admin's own."""
    for model, rates in RATES.items():
        organization.prices.filter(model=model, **rates).delete()
