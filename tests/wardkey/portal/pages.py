"""Reading a chart as someone who follows every link."""

import html
import re
from urllib.parse import urljoin

from wardkey.portal.present.sections import SECTIONS

_OF_THE_CHART = re.compile(rf"/patients/\w+/({'|'.join(SECTIONS)}|records)/")


def crawl(client, patient, *, records_of_a_type=None):
    """The body of each page and download that the chart leads to, by URL. Each must open."""
    pending, bodies, opened = [f"/patients/{patient}/"], {}, {}
    while pending:
        url = pending.pop()
        if url in bodies:
            continue
        if "/records/" in url and records_of_a_type:
            _, _, _, _, name, record, *_ = url.split("/")
            if len(opened.setdefault(name, set())) < records_of_a_type:
                opened[name].add(record)
            if record not in opened[name]:
                continue
        response = client.get(url)
        assert response.status_code == 200, url
        bodies[url] = response.content.decode(errors="replace")
        links = (urljoin(url, html.unescape(link)) for link in re.findall(r'href="([^"#]+)"', bodies[url]))
        pending += [link for link in links if _OF_THE_CHART.match(link) and "test=" not in link]
        if response.resolver_match.url_name == "record":
            files = response.context["content"].attachments
            pending += [f"{url.partition('?')[0]}attachments/{file.number}/" for file in files if file.content]
    return bodies
