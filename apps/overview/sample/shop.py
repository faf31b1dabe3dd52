"""A made-up shop: its refund policy, and customers' requests with the right refund for each."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

POLICY = """\
Broken items are refunded in full within 30 days of delivery, or 60 days for members.
Unwanted items are refunded in the same period, less a 10% restocking fee.
Shipping is refunded only when the parcel came late."""
GOODS = ("glasses", "mugs", "plates", "candles", "vases", "bowls", "lamps", "picture frames")
OPENINGS = ("Hello.", "Hi there.", "Good morning.", "", "", "I need some help.")
QUESTIONS = ("How much do I get back?", "What will my refund be?", "Can I get a refund?")


@dataclass(frozen=True)
class Request:
    text: str
    refund: Decimal
    topic: str


def refund_requests(seed: int) -> Iterator[Request]:
    rng = random.Random(seed)
    while True:
        yield _request(rng)


def _request(rng: random.Random) -> Request:
    bought, price = rng.randint(3, 8), Decimal(rng.randint(8, 60)) / 2
    returned, shipping = rng.randint(2, bought), Decimal(rng.choice((4, 6, 9)))
    days = rng.choice((rng.randint(2, 29), rng.randint(2, 29), 30, rng.randint(31, 70)))
    broken, member, late = rng.random() < 0.6, rng.random() < 0.3, rng.random() < 0.2

    refund = price * returned * (1 if broken else Decimal("0.9")) + shipping * late
    in_time = days <= (60 if member else 30)
    sentences = [
        rng.choice(OPENINGS),
        f"Order {rng.randint(10_000, 99_999)} had {bought} {rng.choice(GOODS)} "
        f"at ${price:.2f} each and came {days} days ago.",
        f"{returned} arrived broken." if broken else f"I no longer want {returned} of them.",
        f"The parcel was late, and I paid ${shipping:.2f} for shipping." * late,
        "I am a member." * member,
        rng.choice(QUESTIONS),
    ]
    if days > 30:
        topic = "Late returns"
    else:
        topic = "Shipping fees" if late else "Damaged goods" if broken else "Unwanted items"
    return Request(" ".join(filter(None, sentences)), refund * in_time, topic)
