"""Checks an app's URLs when it is registered, and matches a redirect URL against the registered ones."""

import re
from collections.abc import Iterable
from urllib.parse import SplitResult, urlsplit

from policies.accounts.users import AccountError

LONGEST_URL = 500

_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_USUAL_PORT = {"https": 443, "http": 80}
_HOST = re.compile(r"([a-z0-9_-]+(\.[a-z0-9_-]+)*|\[[0-9a-f:]+\])(:\d{1,5})?", re.IGNORECASE)
_NATIVE_SCHEME = re.compile(r"[a-z][a-z0-9-]*(\.[a-z0-9-]+)+")  # a reversed domain, as RFC 8252 has it
_PORT_ON_LOOPBACK = re.compile(r"^(http://(?:127\.0\.0\.1|\[::1\]|localhost)):[0-9]{1,5}(?=[/?]|\Z)")


def check_url(url: str, what: str, *, native: bool = False) -> None:
    """Raises `AccountError` unless the URL may be registered. `native` also allows a native app's own scheme."""
    parts = _split(url)
    if parts is None or "#" in url or "*" in url:
        raise AccountError(f"{what} is one whole address of up to {LONGEST_URL} ASCII characters, with no # or *")
    is_secure = parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in _LOOPBACK)
    if not (is_secure and _HOST.fullmatch(parts.netloc)) and not (native and _NATIVE_SCHEME.fullmatch(parts.scheme)):
        also = ", or a native app's scheme such as com.example.app:" if native else ""
        raise AccountError(f"{what} starts with https:// and a host, or http:// on loopback{also}; {url!r} does not")


def is_among(url: str, registered: Iterable[str]) -> bool:
    """Requires an exact match, but a loopback URL that was registered without a port takes any (RFC 8252)."""
    return not {url, _PORT_ON_LOOPBACK.sub(r"\1", url)}.isdisjoint(registered)


def origin_of(url: str) -> str:
    """Returns the URL's origin as a browser sends it, or only the scheme of a native app's URL."""
    parts = urlsplit(url)
    if parts.scheme not in _USUAL_PORT:
        return f"{parts.scheme}:"
    return f"{parts.scheme}://{parts.netloc.lower().removesuffix(f':{_USUAL_PORT[parts.scheme]}')}"


def _split(url: str) -> SplitResult | None:
    try:
        return urlsplit(url) if len(url) <= LONGEST_URL and all(" " < one <= "~" for one in url) else None
    except ValueError:
        return None
