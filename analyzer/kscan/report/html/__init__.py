"""One page that works offline, to attach to a CI run.

It is built as a tree of elements, so text from the scanned code is never markup. All of it reads without the script,
which only filters.
"""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Iterable, Iterator
from hashlib import sha256
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from kscan.report import phrases, sizes
from kscan.report.html import chart, groups
from kscan.report.html.elements import prose, tag
from kscan.report.model import Report


def render(report: Report) -> str:
    style, script = (files(__name__).joinpath(name).read_text("utf-8") for name in ("page.css", "page.js"))
    digest = b64encode(sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", "kscan report"),
        _verbatim("style", style),
    )
    summary = [sizes.closing(report)] if report.entries is not None else phrases.closing(report)
    main = tag(
        "main",
        tag("h1", "kscan report"),
        tag("p", *prose(" ".join(summary)), class_="summary"),
        *_safe_sizes(report),
        *chart.section(report),
        *_findings(report),
        *_remarks(report),
    )
    page = tag("html", head, tag("body", main, _verbatim("script", script)), lang="en")
    return f"<!doctype html>\n{tostring(page, encoding='unicode', method='html')}\n"


def _verbatim(name: str, text: str) -> Element:
    element = Element(name)
    element.text = text
    return element


def _safe_sizes(report: Report) -> Iterator[Element]:
    if report.entries:
        yield tag("h2", "Safe sizes")
    for entry in report.entries or ():
        yield tag("h3", tag("span", entry.outcome, class_=f"badge {entry.outcome}"), " ", tag("code", entry.entry))
        yield groups.definitions(sizes.notes(report, entry))


def _choice(name: str, options: Iterable[tuple[str, str]]) -> Element:
    listed = (tag("option", label, value=value) for value, label in dict.fromkeys(options))
    return tag("label", name.title(), tag("select", tag("option", "all", value=""), *listed, name=name))


def _findings(report: Report) -> Iterator[Element]:
    findings = report.ranked()
    if not findings:
        return
    yield tag("h2", "Findings, in rank order")
    yield tag(
        "form",
        _choice("harm", ((f.harm, phrases.HARMS[f.harm]) for f in findings)),
        _choice("confidence", ((f.confidence, f.confidence) for f in findings)),
        _choice("rule", sorted((f.rule, f.rule) for f in findings)),
        tag("label", "Path", tag("input", name="path", type="search", placeholder="press / to search")),
        tag("output", aria_live="polite"),
        role="search",
        hidden="",
    )
    yield from groups.listed(report)


def _remarks(report: Report) -> Iterator[Element]:
    if remarks := phrases.remarks(report):
        yield tag("h2", "Remarks")
        yield tag("ul", *(tag("li", tag("code", phrases.place(at)), ": ", *prose(text)) for _, at, text in remarks))
