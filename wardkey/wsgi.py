"""The web application, loaded whole at the start, so that no request waits for an import."""

import gc
import os

from django.core.wsgi import get_wsgi_application
from django.urls import get_resolver

from wardkey.garbage import collect_less_often

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "wardkey.settings")
collect_less_often()
application = get_wsgi_application()
get_resolver().url_patterns  # noqa: B018  # imports every view

# A chart is thousands of small objects with no cycles. By default the collector would scan them, and all of Django,
# over and over in one request.
gc.freeze()
