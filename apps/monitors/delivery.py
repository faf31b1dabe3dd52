"""Sends alerts by webhook and email. A channel that fails is tried again, for most of a day."""

import asyncio
import html
from datetime import timedelta

from django.conf import settings
from django.db.models.functions import Now
from django.urls import reverse

from apps.core.locks import alone
from apps.core.mail import send_text
from apps.core.secrets import UnreadableSecretError, decrypt
from apps.core.templatetags.formats import percent
from apps.core.text import counted
from apps.engine import loop
from apps.monitors.models import Alert, Monitor

MOST_TRIES = 13
FIRST_DELAY = timedelta(seconds=10)
SECONDS = 10


def deliver_due() -> None:
    with alone("alerts") as is_alone:
        if not is_alone:
            return
        due = Alert.objects.filter(retry_at__lte=Now()).select_related("monitor__workspace")
        for alert in due.order_by("created_at"):
            _deliver(alert)


def _deliver(alert: Alert) -> None:
    monitor, problems = alert.monitor, []
    waiting = monitor.alerts.filter(created_at__lt=alert.created_at).exclude(retry_at=None)
    # A recovery that overtook its fall would leave the wrong last word.
    held = {channel for each in waiting for channel in each.undelivered}
    if not (channels := [each for each in alert.undelivered if each not in held]):
        return
    for channel in channels:
        if problem := CHANNELS[channel](monitor, *_words(alert)):
            problems.append(problem)
        else:
            alert.undelivered.remove(channel)
            alert.save(update_fields=["undelivered"])
    goes_on = alert.undelivered and alert.tries + 1 < MOST_TRIES
    Alert.objects.filter(id=alert.id).update(
        tries=alert.tries + 1,
        problem=" ".join(problems),
        retry_at=Now() + FIRST_DELAY * 2**alert.tries if goes_on else None,
    )


def _words(alert: Alert) -> tuple[str, str]:
    what = "fell to" if alert.kind == Alert.Kind.FELL else "recovered to"
    return (
        f"{alert.monitor.name}: the pass rate {what} {percent(alert.rate)}",
        f"That is over the last {counted(alert.sessions, 'chat')}. "
        f"The usual rate is {percent(alert.baseline_rate)}.",
    )


def send_test(monitor: Monitor) -> str:
    """What went wrong, if anything."""
    if not (monitor.encrypted_webhook or monitor.emails):
        return "Give the monitor a webhook or an email address first."
    words = f"{monitor.name}: a test alert", "Its real alerts will arrive here too."
    return " ".join(filter(None, [send(monitor, *words) for send in CHANNELS.values()]))


def _link(monitor: Monitor) -> str:
    return settings.LINK_ORIGIN + reverse(
        "monitors:detail", args=[monitor.workspace.slug, monitor.id]
    )


def _email(monitor: Monitor, title: str, detail: str) -> str:
    body = f"{title}.\n{detail}\n\n{_link(monitor)}\n"
    if not monitor.emails or send_text(to=monitor.emails, subject=title, body=body):
        return ""
    return "The mail server did not take it." if settings.SENDS_EMAIL else "Email is not set up."


def _webhook(monitor: Monitor, title: str, detail: str) -> str:
    try:
        url = decrypt(monitor.encrypted_webhook)
    except UnreadableSecretError:
        return "The webhook's address was stored under another secret key. Enter it again."
    # Slack reads <, > and & as markup, such as <!channel>.
    text = html.escape(f"{title}. {detail}", quote=False)
    return url and loop.submit(_post(url, f"{text}\n{_link(monitor)}")).result()


async def _post(url: str, text: str) -> str:
    """No message quotes the address, which is a secret."""
    from apps.engine.transport import http_client

    try:
        async with (
            asyncio.timeout(SECONDS),
            http_client(url) as client,
            client.stream("POST", url, json={"text": text}) as reply,
        ):
            return "" if reply.is_success else f"The webhook answered {reply.status_code}."
    except Exception as error:  # The transport lets its own library's errors through.
        return f"The webhook could not be reached ({type(error).__name__})."


CHANNELS = {"webhook": _webhook, "email": _email}
