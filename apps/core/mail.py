import logging
from collections.abc import Sequence
from smtplib import SMTPException

from django.conf import settings
from django.core.mail import send_mail

logger = logging.getLogger(__name__)


def send_text(*, to: Sequence[str], subject: str, body: str) -> bool:
    """Whether the mail server took it. Without one, nothing is sent."""
    if not settings.SENDS_EMAIL:
        return False
    try:
        return bool(send_mail(" ".join(subject.split()), body, None, list(to)))
    except (SMTPException, OSError, ValueError) as error:
        logger.warning("An email could not be sent: %s", error)
        return False
