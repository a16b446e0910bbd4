"""The routes of the privacy pages."""

from django.urls import include, path

from wardkey.portal.consent import access_log, audience, copies, history, proxies
from wardkey.portal.consent.choosing import views as choosing

_of_a_patient = [
    path("", audience.overview, name="privacy"),
    path("preview/", audience.preview, name="privacy-preview"),
    path("hide/", choosing.choose, {"effect": "deny"}, name="consent-hide"),
    path("share/", choosing.choose, {"effect": "permit"}, name="consent-share"),
    path("research/", choosing.research, name="consent-research"),
    path("self-pay/", choosing.self_pay, name="consent-self-pay"),
    path("paper/", choosing.paper, name="consent-paper"),
    path("choices/", history.consents, name="consents"),
    path("choices/<consent>/", history.history, name="consent-history"),
    path("choices/<consent>/change/", choosing.change, name="consent-change"),
    path("choices/<consent>/withdraw/", history.withdraw, name="consent-withdraw"),
    path("proxies/", proxies.listing, name="proxies"),
    path("proxies/new/", proxies.invite, name="proxy-invite"),
    path("proxies/known/", proxies.add, name="proxy-add"),
    path("proxies/<proxy>/", proxies.change, name="proxy-change"),
    path("proxies/<proxy>/end/", proxies.end, name="proxy-end"),
    path("proxies/<proxy>/code/", proxies.new_code, name="proxy-code"),
    path("log/", access_log.access_log, name="access-log"),
    path("copies/", copies.copies, name="my-data"),
    path("copies/record/", copies.download, name="download-record"),
    path("copies/receipt/", copies.receipt, name="download-receipt"),
]

urlpatterns = [
    path("patients/<patient>/privacy/", include(_of_a_patient)),
    path("my-privacy/", copies.my_privacy, name="my-privacy"),
    path("consents/ending/", history.ending, name="consents-ending"),
    path("proxy-number/", proxies.number, name="proxy-number"),
]
