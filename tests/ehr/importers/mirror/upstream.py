"""A small FHIR server on loopback, with the habits and the faults of real ones."""

import json
import threading
from contextlib import contextmanager
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from ehr.fhir import dates
from ehr.fhir.codec import encode


class Upstream:
    """Its clock stands still unless a test moves it. `answers` holds replies to give first, by the start of a path."""

    def __init__(self, *, exports=False, sorts=True, links=True, totals=True, page=3):
        self.exports, self.sorts, self.links, self.totals, self.page = exports, sorts, links, totals, page
        self.now, self.records, self.deleted = dates.span("2026-01-01T00:00:00Z")[0], {}, {}
        self.requests, self.answers, self.files, self.manifest = [], {}, {}, {}
        self.before, self.says_gone = lambda path: None, True

    def put(self, *resources, ago=0):
        for one in resources:
            stamped = one | {"meta": {"lastUpdated": dates.instant(self.now - ago)}}
            self.records[f"{one['resourceType']}/{one['id']}"] = stamped
            self.deleted.pop(f"{one['resourceType']}/{one['id']}", None)

    def delete(self, reference):
        del self.records[reference]
        self.deleted[reference] = self.now

    def changed(self, one):
        return dates.span(one["meta"]["lastUpdated"])[0]

    def answer(self, method, path, query):
        self.before(path)
        for start, replies in self.answers.items():
            if path.startswith(start) and replies:
                return replies.pop(0)
        if path == "$export" and self.exports:
            return self._export(dates.span(query["_since"])[0] if "_since" in query else 0)
        if path == "status":
            return (202, {}, b"") if method == "DELETE" else (200, {}, self.manifest)
        if found := self.files.get(path) or self.records.get(path):
            return 200, {}, found
        if path in self.deleted and self.says_gone:
            return 410, {}, b""
        return self._search(path, query) if path.isalpha() else (404, {}, b"")

    def _export(self, since):
        new = [one for one in self.records.values() if self.changed(one) >= since and one["resourceType"] != "Binary"]
        gone = [{"request": {"method": "DELETE", "url": url}} for url, at in self.deleted.items() if at >= since]
        self.files, names = {"files/Bundle": encode({"resourceType": "Bundle", "entry": gone})}, set()
        for one in new:
            names.add(name := one["resourceType"])
            self.files[f"files/{name}"] = self.files.get(f"files/{name}", b"") + encode(one) + b"\r\n"
        self.manifest = {
            "transactionTime": dates.instant(self.now),
            "requiresAccessToken": True,
            "output": [{"type": name, "url": f"{self.base}/files/{name}"} for name in sorted(names)],
            "deleted": [{"type": "Bundle", "url": f"{self.base}/files/Bundle"}] if gone else [],
        }
        return 202, {"Content-Location": f"{self.base}/status"}, b""

    def _search(self, name, query):
        if "_sort" in query and not self.sorts:
            return 400, {}, b""
        since, start = dates.span(query.get("_lastUpdated", "ge1970")[2:])[0], int(query.get("_offset", 0))
        found = [one for one in self.records.values() if one["resourceType"] == name and self.changed(one) >= since]
        found = [one for one in found if one["id"] in query.get("_id", one["id"]).split(",")]
        found.sort(key=lambda one: (self.sorts and self.changed(one), one["id"]))
        bundle = {"resourceType": "Bundle", "entry": [{"resource": one} for one in found[start : start + self.page]]}
        if self.links and start + self.page < len(found):
            following = f"{self.base}/{name}?{urlencode(query | {'_offset': start + self.page})}"
            bundle["link"] = [{"relation": "next", "url": following}]
        return 200, {}, bundle | ({"total": len(found)} if self.totals else {})

    @contextmanager
    def serving(self):
        upstream = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                address = urlsplit(self.path)
                path = address.path.removeprefix("/fhir/")
                upstream.requests.append((self.command, path, self.headers.get("Authorization")))
                status, headers, body = upstream.answer(self.command, path, dict(parse_qsl(address.query)))
                body = body if isinstance(body, bytes) else json.dumps(body, default=float).encode()
                usual = {"Content-Type": "application/fhir+json"}
                usual |= {} if "Transfer-Encoding" in headers else {"Content-Length": len(body)}
                self.send_response_only(status)
                for name, value in (usual | {"Date": formatdate(upstream.now / 1000, usegmt=True)} | headers).items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)

            do_POST = do_DELETE = do_GET

        with HTTPServer(("127.0.0.1", 0), Handler) as server:
            self.base = f"http://127.0.0.1:{server.server_port}/fhir"
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            try:
                yield self
            finally:
                server.shutdown()
