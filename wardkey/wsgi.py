"""The web application, loaded whole at the start, so that no request waits for an import."""

import gc
import os

from django.core.wsgi import get_wsgi_application
from django.urls import get_resolver

from wardkey.garbage import collect_less_often

collect_less_often()
os.environ.setdefault("DJANGO_SETTINGS_MODULE", "wardkey.settings")
application = get_wsgi_application()
get_resolver().url_patterns  # noqa: B018  # imports every view
gc.freeze()  # what is loaded now stays, so no request need wait while the collector sifts it
