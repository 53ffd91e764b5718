"""What the two drawings share."""

from sordino._verify.text import printable

from .markup import Content, Markup, el

WIDTH = 700


def drawing(name: str, height: int, *content: Content) -> Markup:
    return el("svg", content, viewBox=f"0 0 {WIDTH} {height}", role="img", aria_label=name)


def label(text: str, room: int, x: float, y: float, style: str = "") -> Markup:
    """Return a text. SVG does not wrap it, so a long one loses its middle: names in a series differ at their ends."""
    text = printable(text)
    if len(text) <= room:
        return el("text", text, x=x, y=y, class_=style)
    half = (room - 1) // 2
    return el("text", el("title", text), f"{text[:half]}…{text[-half:]}", x=x, y=y, class_=style)
