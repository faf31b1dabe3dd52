"""A worker's way to the model, which lives in a child process, and the record of how it fares."""

import os
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from multiprocessing.connection import Pipe
from typing import Any

import numpy as np
from django.db import transaction
from django.db.models.functions import Now

from apps.core.batches import batched
from apps.core.locks import alone
from apps.engine.sandbox.processes import clean_environment
from apps.workflows import versions
from apps.workflows.filing import model_name
from apps.workflows.meaning.embedding import ModelError
from apps.workflows.meaning.space import Space, Vectors
from apps.workflows.models import ModelState, Taxonomy, Workflow

IDLE_SECONDS = 300.0
# It may have to download, and on a busy machine it gets only what others leave.
REPLY_SECONDS = 600.0
RETRY_AFTER = timedelta(seconds=60)
TEXTS_AT_ONCE = 256


class Child:
    def __init__(self, name: str) -> None:
        self.name = name
        self._connection, theirs = Pipe()
        arguments = (name, str(theirs.fileno()), str(IDLE_SECONDS))
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "apps.workflows.meaning.child", *arguments],
                # The download needs this machine's proxy and cache settings.
                env={**os.environ, **clean_environment(), "OPENBLAS_NUM_THREADS": "1"},
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )
        self.space: Space = self.ask(None)

    def ask(self, request: tuple[str, Any] | None) -> Any:
        """Any failure ends the child."""
        reply = None
        with suppress(EOFError, OSError):
            if request:
                self._connection.send(request)
            if self._connection.poll(REPLY_SECONDS):
                reply = self._connection.recv()
        if reply is None or isinstance(reply, ModelError):
            self.end()
            raise reply or ModelError(
                f"The model “{self.name}” stopped answering. The machine may be short of memory."
            )
        return reply

    def end(self) -> None:
        self.process.kill()
        self.process.wait()
        self._connection.close()


class Host:
    """The one child of this process, which its threads take turns with."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self.child: Child | None = None

    def load(self, name: str) -> Child:
        with self._lock:
            if not self.child or self.child.name != name or self.child.process.poll() is not None:
                self.unload()
                try:
                    self.child = Child(name)
                except (ModelError, OSError) as error:
                    raise _failed(name, error) from None
            return self.child

    def ask(self, name: str, request: tuple[str, Any]) -> Any:
        with self._lock:
            child = self.load(name)
            with suppress(ModelError):  # It may have ended for being idle just as it was asked.
                return child.ask(request)
            try:
                return self.load(name).ask(request)
            except ModelError as error:
                raise _failed(name, error) from None

    def unload(self) -> None:
        with self._lock:
            if self.child:
                self.child.end()
                self.child = None


host = Host()


class Model:
    """Making one and using one may both raise `ModelError`, which pages then show."""

    def __init__(self) -> None:
        self.name = model_name()
        self.space = host.load(self.name).space
        # With its size, in case a folder is given another model.
        self.id = f"{self.name} {len(self.space.origin)}"
        if not ModelState.objects.filter(name=self.name, problem="").exists():
            _came_back(self.name)

    def embed(self, texts: Sequence[str]) -> Vectors:
        parts = [host.ask(self.name, ("embed", some)) for some in batched(texts, TEXTS_AT_ONCE)]
        return np.vstack([self.space.unrelated[:0], *parts])

    def discover(self, vectors: Vectors) -> list[list[int]]:
        groups: list[list[int]] = host.ask(self.name, ("discover", vectors))
        return groups


def is_out_of_use() -> bool:
    return ModelState.objects.filter(name=model_name()).exclude(problem="").exists()


def check_model() -> None:
    """Tries a model that is newly chosen, or that failed a while ago."""
    if child := host.child:
        child.process.poll()  # Clears away one that has ended.
    if not Workflow.objects.filter(
        archived_at=None, workspace__organization__workflows_enabled=True
    ).exists():
        return
    known = ModelState.objects.filter(name=model_name())
    if not (known.filter(problem="") | known.filter(checked_at__gt=Now() - RETRY_AFTER)).exists():
        with alone("embedding model") as is_alone, suppress(ModelError):
            if is_alone:
                Model()


def _failed(name: str, error: Exception) -> ModelError:
    _record(name, str(error))
    return ModelError(str(error))


@transaction.atomic
def _came_back(name: str) -> None:
    """Chats were filed without it meanwhile, or with another."""
    if ModelState.objects.exists():
        versions.bump_all(Taxonomy.objects.all())
    _record(name, "")


@transaction.atomic
def _record(name: str, problem: str) -> None:
    ModelState.objects.exclude(name=name).delete()
    ModelState.objects.update_or_create(name=name, defaults={"problem": problem})
