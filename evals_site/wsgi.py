import gc
import os

from django.core.wsgi import get_wsgi_application
from django.urls import get_resolver

import evals_site.celery  # noqa: F401
from evals_site.launcher import starting_line

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "evals_site.settings")
application = get_wsgi_application()
get_resolver().check()  # Imports every view now, so that no visitor waits for it.
gc.freeze()
starting_line.wait()
