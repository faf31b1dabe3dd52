"""Every setting comes from the environment; docs/operations.md lists the variables."""

import os
import sys
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote, urlsplit

import dj_database_url
import django_stubs_ext

from evals_site.broker import broker_at
from evals_site.errors import OperatorError
from evals_site.launcher import data_folder
from evals_site.storage import storage_at

django_stubs_ext.monkeypatch()

PACKAGE = Path(__file__).resolve().parent
# A wheel carries the templates and static files inside the package.
ASSETS = PACKAGE if (PACKAGE / "templates").exists() else PACKAGE.parent

DATA_DIR = data_folder.location()
SECRET_KEY = os.environ.get("EVALS_SECRET_KEY") or data_folder.secret_key(DATA_DIR)
DEBUG = False
RELEASE = version("evals-site")

ORIGIN = os.environ.get("EVALS_ORIGIN", "").rstrip("/")
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
ALLOWED_HOSTS += filter(None, os.environ.get("EVALS_ALLOWED_HOSTS", "").split(","))
if ORIGIN:
    ALLOWED_HOSTS.append(urlsplit(ORIGIN).hostname or "")
    CSRF_TRUSTED_ORIGINS = [ORIGIN]
_address = data_folder.address_file(DATA_DIR)
LINK_ORIGIN = ORIGIN or (_address.read_text() if _address.exists() else "http://127.0.0.1:8000")
if ORIGIN.startswith("https:"):
    # TLS ends at a proxy, which says how and from where each request came.
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_HOST = urlsplit(ORIGIN).netloc
    SECURE_REDIRECT_EXEMPT = [r"^healthz$", r"^samples/"]
    SECURE_HSTS_SECONDS = 365 * 86_400
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
ALLAUTH_TRUSTED_PROXY_COUNT = int(os.environ.get("EVALS_PROXY_COUNT", ORIGIN.startswith("https:")))
# Cookies ignore ports, so Django's usual names would clash with other apps on localhost.
SESSION_COOKIE_NAME = "evals_session"
CSRF_COOKIE_NAME = "evals_csrf"

# Where workers reach the sample models that the web process serves. The launcher sets it.
SAMPLE_MODELS_URL = os.environ.get("EVALS_SAMPLE_MODELS_URL", "")
RUNS_APART = "EVALS_RUNS_APART" in os.environ  # Set by `evals-site web` and `worker`.
WORKER_CONCURRENCY = int(os.environ.get("EVALS_WORKER_CONCURRENCY", "512"))
LONGEST_TRACE_RANGE_DAYS = int(os.environ.get("EVALS_TRACE_RANGE_DAYS", "90"))
EMBEDDING_MODEL = os.environ.get("EVALS_EMBEDDING_MODEL") or "Xenova/all-MiniLM-L6-v2"

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django.contrib.postgres",
    "django.forms",
    "allauth",
    "allauth.account",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
    "django_htmx",
    "ninja",
    "template_partials",
    "apps.core",
    "apps.accounts",
    "apps.agents",
    "apps.traces",
    "apps.engine",
    "apps.grading",
    "apps.workflows",
    "apps.datasets",
    "apps.benchmarks",
    "apps.runs",
    "apps.feedback",
    "apps.monitors",
    "apps.agent_api",
    "apps.overview",
    "evals_site",
]

MIDDLEWARE = [
    "apps.core.logs.observed",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "csp.middleware.CSPMiddleware",
    "apps.core.middleware.storable_query",
    "apps.core.middleware.read_only_api",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "apps.core.middleware.reader_time_zone",
    "apps.core.middleware.worker_news",
]

ROOT_URLCONF = "evals_site.urls"
WSGI_APPLICATION = "evals_site.wsgi.application"

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": [
                "django.templatetags.static",
                "template_partials.templatetags.partials",
                "apps.core.templatetags.formats",
            ],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "evals_site.navigation.navigation",
            ],
        },
    }
]
FORM_RENDERER = "apps.core.forms.Renderer"

DATABASE_URL = os.environ.get("DATABASE_URL") or data_folder.database_url(DATA_DIR)
DATABASE_IS_PRIVATE = not os.environ.get("DATABASE_URL")
DATABASES = {"default": dj_database_url.parse(DATABASE_URL, conn_health_checks=True)}
DATABASES["default"].setdefault("OPTIONS", {}).update(
    pool={"min_size": 1, "max_size": 16, "timeout": 5},
    # Compiling a query takes longer than any of ours run.
    options="-c jit=off",
)
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
_cache: dict[str, object] = {"BACKEND": "django.core.cache.backends.db.DatabaseCache"}
CACHES = {
    # A full cache drops entries at random, and these count failed sign-ins.
    "default": _cache | {"LOCATION": "core_cache", "OPTIONS": {"MAX_ENTRIES": 1_000_000}},
    "figures": {
        **_cache,
        "LOCATION": "core_figures",
        "KEY_PREFIX": RELEASE,  # Another release may keep a figure in another shape.
        "OPTIONS": {"MAX_ENTRIES": 5000},
    },
}

CELERY_BROKER_URL, CELERY_BROKER_TRANSPORT_OPTIONS = broker_at(
    os.environ.get("CELERY_BROKER_URL", ""), DATABASE_URL
)
# Celery would take the variable itself, as it was written, over the setting above.
CELERY_BROKER_READ_URL = CELERY_BROKER_WRITE_URL = CELERY_BROKER_URL
QUEUE_IN_DATABASE = CELERY_BROKER_URL == "pgmq://database"
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_TASK_IGNORE_RESULT = True
# No task is acknowledged late, so this cancels none. Unset, it warns whenever the broker goes.
CELERY_WORKER_CANCEL_LONG_RUNNING_TASKS_ON_CONNECTION_LOSS = True
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
CELERY_WORKER_POOL = "threads"
CELERY_WORKER_CONCURRENCY = 4

AUTH_USER_MODEL = "accounts.User"
AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "home"
ACCOUNT_ADAPTER = "apps.accounts.adapter.AccountAdapter"
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_LOGIN_METHODS = {"email"}
ACCOUNT_SESSION_REMEMBER = True
ACCOUNT_SIGNUP_FIELDS = ["email*", "password1*"]
ACCOUNT_USER_MODEL_USERNAME_FIELD = None
ACCOUNT_EMAIL_UNKNOWN_ACCOUNTS = False
PASSWORD_RESET_TIMEOUT = 86_400

SOCIALACCOUNT_ADAPTER = "apps.accounts.adapter.SingleSignOnAdapter"
# A link, since the content security policy lets no form lead to another host.
SOCIALACCOUNT_LOGIN_ON_GET = True
OIDC_ISSUER = os.environ.get("EVALS_OIDC_ISSUER", "")
OIDC_NAME = os.environ.get("EVALS_OIDC_NAME", "single sign-on")
OIDC_PROVIDER_ID = "sso"
if OIDC_ISSUER:
    _provider = {
        "provider_id": OIDC_PROVIDER_ID,
        "name": OIDC_NAME,
        "client_id": os.environ.get("EVALS_OIDC_CLIENT_ID", ""),
        "secret": os.environ.get("EVALS_OIDC_CLIENT_SECRET", ""),
        "settings": {
            "server_url": OIDC_ISSUER.rstrip("/"),
            "oauth_pkce_enabled": True,
            "verified_email": os.environ.get("EVALS_OIDC_TRUST_EMAIL") == "1",
        },
    }
    SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": [_provider]}}

_smtp = urlsplit(os.environ.get("EVALS_SMTP_URL", ""))
SENDS_EMAIL = bool(_smtp.hostname)
EMAIL_USE_SSL, EMAIL_USE_TLS = _smtp.scheme == "smtps", _smtp.scheme == "smtp"
EMAIL_HOST, EMAIL_PORT = _smtp.hostname or "", _smtp.port or (465 if EMAIL_USE_SSL else 587)
EMAIL_HOST_USER, EMAIL_HOST_PASSWORD = unquote(_smtp.username or ""), unquote(_smtp.password or "")
EMAIL_TIMEOUT = 10
DEFAULT_FROM_EMAIL = os.environ.get("EVALS_EMAIL_FROM", f"evals@{urlsplit(LINK_ORIGIN).hostname}")

CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        # Plotly's SVG charts need inline styles.
        "style-src": ["'self'", "'unsafe-inline'"],
        "img-src": ["'self'", "data:", "blob:"],
        "form-action": ["'self'"],
        "base-uri": ["'none'"],
        "object-src": ["'none'"],
        "frame-ancestors": ["'none'"],
    }
}
DATA_UPLOAD_MAX_MEMORY_SIZE = 32 * 1024 * 1024

USE_I18N = False
TIME_ZONE = "UTC"

MEDIA_ROOT = DATA_DIR / "files"
STORAGES = {
    "default": storage_at(os.environ.get("EVALS_STORAGE_URL", "")),
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}

STATIC_URL = "/static/"
_plotly = Path(getattr(find_spec("plotly"), "origin", "")).parent  # Found without importing it.
STATICFILES_DIRS = [ASSETS / "static", ("plotly", _plotly / "package_data")]
WHITENOISE_USE_FINDERS = True

_log_format = os.environ.get("EVALS_LOG_FORMAT") or ("text" if sys.stderr.isatty() else "json")
_log_level = os.environ.get("EVALS_LOG_LEVEL", "").upper() or "WARNING"
if _log_format not in ("text", "json") or _log_level not in ("INFO", "WARNING", "ERROR"):
    raise OperatorError(
        "EVALS_LOG_FORMAT must be text or json, and EVALS_LOG_LEVEL info, warning or error."
    )
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "text": {
            "()": "logging.Formatter",
            "fmt": "%(asctime)s %(levelname)s %(name)s %(request_id)s: %(message)s",
            "defaults": {"request_id": "-"},
        },
        "json": {
            "()": "pythonjsonlogger.json.JsonFormatter",
            "fmt": ["levelname", "name", "message"],
            "rename_fields": {"levelname": "level", "name": "logger", "exc_info": "traceback"},
            "timestamp": "time",
        },
    },
    "filters": {"request_id": {"()": "apps.core.logs.RequestIds"}},
    "handlers": {
        "stderr": {
            "class": "logging.StreamHandler",
            "formatter": _log_format,
            "filters": ["request_id"],
        }
    },
    # Only our own lines are let through at `info`: libraries' hold addresses and arguments.
    "root": {"handlers": ["stderr"], "level": "ERROR" if _log_level == "ERROR" else "WARNING"},
    "loggers": {
        "django": {"level": "ERROR"},
        "django.request": {"level": "CRITICAL"},
        "evals": {"level": _log_level},
    },
}
