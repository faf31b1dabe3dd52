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
# Each help article, and the ways that customers ask for it.
HELP = {
    "Delivery takes two to four working days. The tracking link is in your dispatch email.": (
        "Where is my parcel with the {goods}?",
        "How long does delivery take? I ordered {goods} on Monday.",
        "My {goods} have not come yet. Can I track the delivery?",
        "When will the parcel get here?",
    ),
    "Reset your password from the sign-in page. The link in the email works for one hour.": (
        "I forgot my password and cannot sign in.",
        "How do I reset the password for my account?",
        "The sign-in page keeps refusing my password.",
    ),
    "We take cards and bank transfers. A declined card is not charged.": (
        "My card was declined when I paid for the {goods}.",
        "Can I pay by bank transfer?",
        "Why was my card charged twice for the {goods}?",
    ),
    "Glasses, mugs, plates and bowls are dishwasher safe. Clean the rest with a cloth.": (
        "Are the {goods} dishwasher safe?",
        "How should I clean the {goods}?",
    ),
    "": (
        "Can you wrap the {goods} as a gift?",
        "Do you sell gift vouchers?",
        "Could you add a birthday note to my gift?",
    ),
}


@dataclass(frozen=True)
class Request:
    text: str
    refund: Decimal
    topic: str


def refund_requests(seed: int) -> Iterator[Request]:
    rng = random.Random(seed)
    while True:
        yield _request(rng)


def other_question(rng: random.Random) -> str:
    question = rng.choice(rng.choice(list(HELP.values()))).format(goods=rng.choice(GOODS))
    return f"{rng.choice(OPENINGS)} {question}".strip()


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
