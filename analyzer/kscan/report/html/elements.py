"""Build elements from text that may hold anything."""

from __future__ import annotations

from xml.etree.ElementTree import Element

from kscan.report.escape import one_line, printable


def tag(name: str, /, *children: Element | str, **attributes: str) -> Element:
    """Write `class_` for `class`, and `aria_label` for `aria-label`."""
    element = Element(name, {key.rstrip("_").replace("_", "-"): printable(text) for key, text in attributes.items()})
    for child in children:
        if not isinstance(child, str):
            element.append(child)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + printable(child)
        else:
            element.text = (element.text or "") + printable(child)
    return element


def prose(text: str) -> list[Element | str]:
    """With `code spans` marked as such."""
    parts = one_line(text).split("`")
    if len(parts) % 2 == 0:
        return [one_line(text)]
    return [tag("code", part) if number % 2 else part for number, part in enumerate(parts)]
