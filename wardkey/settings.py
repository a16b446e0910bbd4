"""Django settings, from the environment and from WARDKEY_HOME. Loading them creates nothing."""

import os
import secrets
import zlib
from pathlib import Path
from typing import Any

import environ
from csp.constants import NONE, SELF

from wardkey import signin_settings
from wardkey.environment import number, switch, time_zone
from wardkey.siem import settings as siem_settings

env = environ.FileAwareEnv()  # NAME_FILE names a file that holds NAME's value
_PACKAGE = Path(__file__).resolve().parent

WARDKEY_HOME = Path(env.str("WARDKEY_HOME", "") or "~/.wardkey").expanduser().resolve()
WARDKEY_DEMO_FILE = WARDKEY_HOME / ".wardkey-demo"
WARDKEY_DEMO = WARDKEY_DEMO_FILE.exists()
if WARDKEY_DEMO:  # whatever the shell holds, the demo's sign-ins reach no real database, broker, keys or mail
    for _name in ("DATABASE_URL", "REDIS_URL", "WARDKEY_KEYS", "WARDKEY_PRODUCTION", "EMAIL_URL", "OIDC_ISSUER"):
        env.ENVIRON.pop(_name, None)
    for _name in ("WARDKEY_VAULT_KEY", "WARDKEY_SIEM_URL"):  # nor a real Vault or SIEM
        env.ENVIRON.pop(_name, None)
# Celery prefers these to what it is told, so one that is meant for another program would choose Wardkey's broker.
for _name in [name for name in os.environ if name.startswith("CELERY_")]:
    del os.environ[_name]
WARDKEY_KEYS = Path(env.str("WARDKEY_KEYS", "") or WARDKEY_HOME / "keys").expanduser().resolve()
WARDKEY_VAULT_KEY = env.str("WARDKEY_VAULT_KEY", "").strip()  # the transit key that wraps a new master key
WARDKEY_SIEM = siem_settings.receiver(env)
WARDKEY_PRODUCTION = switch(env, "WARDKEY_PRODUCTION")
# The paths of the listener's PEM certificate and of its key, for HL7 feeds with TLS.
WARDKEY_MLLP_CERTIFICATE, WARDKEY_MLLP_KEY = env.str("WARDKEY_MLLP_CERTIFICATE", ""), env.str("WARDKEY_MLLP_KEY", "")

# Before `wardkey init` there is no secret, and nothing is served.
WARDKEY_SECRET_FILE = WARDKEY_KEYS / "session.key"
SECRET_KEY = WARDKEY_SECRET_FILE.read_text() if WARDKEY_SECRET_FILE.exists() else secrets.token_urlsafe(48)

DEBUG = False
WARDKEY_LOCAL_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
ALLOWED_HOSTS = env.list("WARDKEY_HOSTS", default=[]) or WARDKEY_LOCAL_HOSTS
WARDKEY_METRICS_TOKEN = env.str("WARDKEY_METRICS_TOKEN", "").strip()
ROOT_URLCONF = "wardkey.urls"
TIME_ZONE = time_zone(env, "WARDKEY_TIME_ZONE")
WARDKEY_AGE_OF_MAJORITY = number(env, "WARDKEY_AGE_OF_MAJORITY") or 18  # a child's proxies end then
WARDKEY_DISTRICTS = env.list("WARDKEY_DISTRICTS", default=[])  # the public categories of the surveillance dataset
WARDKEY_CURRENCY = env.str("WARDKEY_CURRENCY", "USD")  # of the claims that billing makes
# A name on the Hugging Face hub, a folder, or "off". The demo needs no network, so it has none unless it is given one.
WARDKEY_NOTE_MODEL = env.str("WARDKEY_NOTE_MODEL", "").strip() or ("off" if WARDKEY_DEMO else "Xenova/all-MiniLM-L6-v2")
USE_I18N = False

WARDKEY_REQUESTS_PER_MINUTE = number(env, "WARDKEY_REQUESTS_PER_MINUTE")  # `wardkey.web.rates` has the default
# How long a process may stand still in a transaction. The waits for a lock and for a client are multiples of it.
WARDKEY_STALL_SECONDS = min(number(env, "WARDKEY_STALL_SECONDS") or 10, 3600)

INSTALLED_APPS = [
    "wardkey",
    "wardkey.portal",
    "wardkey.portal.sending",
    "mlops",
    "mlops.joint",
    "ehr",
    "ehr.administration.provisioning",
    "ehr.jobs",
    "ehr.feeds",
    "ehr.notes",
    "ehr.smart",
    "ehr.disclosure.exports",
    "policies",
    "privacy",
    "audit",
    "allauth",
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
    "django.contrib.auth",
    "django.forms",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django_htmx",
    "drf_spectacular_sidecar",  # Swagger UI's files
]

MIDDLEWARE = [
    "wardkey.logs.timed",
    "django.middleware.security.SecurityMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "wardkey.web.access.never_stored",
    "wardkey.web.cors.allowing_apps",
    "wardkey.web.disclosing.noting",
    "wardkey.web.shortcut.to_the_api",  # a request to the FHIR API skips the rest
    "csp.middleware.CSPMiddleware",
    "wardkey.web.screening.ScreeningMiddleware",
    "wardkey.portal.sending.once.OnceMiddleware",
    "wardkey.portal.saving.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "wardkey.portal.signin.guard.SecondFactorMiddleware",
]

_database: dict[str, Any]
if env.str("DATABASE_URL", ""):
    _database = env.db_url("DATABASE_URL")
    if _database["ENGINE"] != "django.db.backends.postgresql":
        raise SystemExit("wardkey: DATABASE_URL must name a PostgreSQL database; leave it unset for SQLite")
    _database["ENGINE"] = "wardkey.postgresql"
    # Prepared statements spare the planner the gate's few, fixed queries.
    _database["OPTIONS"] = {"server_side_binding": True, "prepare_threshold": 3} | _database.get("OPTIONS", {})
else:
    _database = {
        "ENGINE": "wardkey.sqlite",
        "NAME": WARDKEY_HOME / "wardkey.sqlite3",
        "OPTIONS": {
            "transaction_mode": "IMMEDIATE",
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON",
        },
    }
DATABASES = {"default": _database | {"CONN_MAX_AGE": None}}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

# Rate limits must be shared between processes, and must hold while Redis is down.
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.db.DatabaseCache",
        "LOCATION": "wardkey_cache",
        "OPTIONS": {"MAX_ENTRIES": 100_000},
    }
}

WARDKEY_MAIL = bool(env.str("EMAIL_URL", ""))
WARDKEY_URL = ""
vars().update(signin_settings.mail(env))

CELERY_BROKER_URL = env.str("REDIS_URL", "") or f"sqla+sqlite:///{WARDKEY_HOME / 'broker.sqlite3'}"
# Every module that holds a @job.
WARDKEY_JOBS: list[str] = [
    "mlops.releases.job",
    "mlops.joint.coordinating",
    "mlops.joint.participation",
    "mlops.training.coordinating",
    "mlops.training.participation",
    "ehr.oversight.relabelling",
    "ehr.disclosure.exports.packing",
    "ehr.notes.scanning",
    "ehr.importers.uploads",
    "ehr.importers.mirror.pulling",
    "ehr.oversight.alerts.screening",
    "wardkey.verifying",
]
WARDKEY_JOB_LEASE_SECONDS = number(env, "WARDKEY_JOB_LEASE_SECONDS") or 30

FORM_RENDERER = "django.forms.renderers.TemplatesSetting"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # The wheel carries the templates inside the package; a checkout has them beside it.
        "DIRS": [inside if (inside := _PACKAGE / "templates").is_dir() else _PACKAGE.parent / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "wardkey.portal.frame.frame",
            ]
        },
    }
]

STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True

AUTH_USER_MODEL = "policies.Account"
AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 12}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "/"
ACCOUNT_ADAPTER = "wardkey.portal.signin.adapters.AccountAdapter"
ACCOUNT_LOGIN_METHODS = {"username"}
ACCOUNT_SIGNUP_FIELDS = ["username*", "password1*", "password2*"]
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_USER_MODEL_EMAIL_FIELD = None
ACCOUNT_SESSION_REMEMBER = False
ACCOUNT_RATE_LIMITS = {
    # A whole hospital can share one address, so correct sign-ins are not limited by address: see `AccountAdapter`.
    "login": None,
    "login_failed": "5/5m/key",
    "stranger_failed": "30/m/ip,2000/d/ip",
    "ask_reset": "20/m/ip,2000/d/ip,3/h/key",
    "change_address": "5/h/user",
    "enter_code": "20/m/ip,2000/d/ip",
}

WARDKEY_REQUIRE_SECOND_FACTOR = not WARDKEY_DEMO
MFA_ADAPTER = "wardkey.portal.signin.adapters.SecondFactorAdapter"
MFA_TOTP_TOLERANCE = 1  # periods of 30 seconds, either way

SOCIALACCOUNT_ADAPTER = "wardkey.portal.signin.provider.ProviderAdapter"
SOCIALACCOUNT_PROVIDERS = signin_settings.providers(env)
SOCIALACCOUNT_LOGIN_ON_GET = True  # the content security policy lets no form lead to another site
WARDKEY_SINGLE_SIGN_ON = bool(SOCIALACCOUNT_PROVIDERS)
WARDKEY_PROVIDER_DOMAINS = signin_settings.listed(env, "OIDC_DOMAINS")
WARDKEY_PROVIDER_FACTORS = signin_settings.listed(env, "OIDC_SECOND_FACTOR")

# Behind a proxy every client would have the proxy's address, and share one rate limit.
_proxies = number(env, "WARDKEY_PROXIES", least=0)
ALLAUTH_TRUSTED_PROXY_COUNT = int(WARDKEY_PRODUCTION) if _proxies is None else _proxies
SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https") if ALLAUTH_TRUSTED_PROXY_COUNT else None

# Each page renews the session, so this is the idle time after which it ends.
SESSION_COOKIE_AGE = 30 * 60
SESSION_SAVE_EVERY_REQUEST = SESSION_EXPIRE_AT_BROWSER_CLOSE = True
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = WARDKEY_PRODUCTION
SECURE_REDIRECT_EXEMPT = [r"^(health|health/ready|metrics)$"]  # probes come from behind the proxy
SECURE_HSTS_SECONDS = 365 * 24 * 3600 if WARDKEY_PRODUCTION else 0
SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
CSRF_COOKIE_HTTPONLY = True
if WARDKEY_DEMO:  # a browser sends a host's cookies to all of its ports, so two demos would sign each other's users out
    _demo = f"{zlib.crc32(bytes(WARDKEY_HOME)):08x}"
    SESSION_COOKIE_NAME, CSRF_COOKIE_NAME = f"sessionid-{_demo}", f"csrftoken-{_demo}"
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": [NONE],
        "script-src": [SELF],
        "style-src": [SELF],
        "img-src": [SELF],
        "connect-src": [SELF],
        "form-action": [SELF],
        "base-uri": [NONE],
        "frame-ancestors": [NONE],
    }
}

# Uploads stay in memory, since a temporary file would hold patient data in clear.
FILE_UPLOAD_HANDLERS = ["django.core.files.uploadhandler.MemoryFileUploadHandler"]
FILE_UPLOAD_MAX_MEMORY_SIZE = DATA_UPLOAD_MAX_MEMORY_SIZE = 32 * 2**20

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["wardkey.api.bearer.BearerAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "UNAUTHENTICATED_USER": None,
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"discreet": {"()": "wardkey.logs.DiscreetFormatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "discreet"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    # Django's own warnings quote the path and headers of a request, which a client can fill with anything.
    "loggers": {
        "django": {"handlers": [], "level": "ERROR"},
        "wardkey.requests": {"level": "INFO" if switch(env, "WARDKEY_LOG_REQUESTS") else "WARNING"},
    },
}
