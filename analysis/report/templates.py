"""The templates of our HTML pages, in which every value is escaped."""

from pathlib import Path

import jinja2

_PAGES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("html")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_PAGES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}


def page_template(name: str) -> jinja2.Template:
    return _PAGES.get_template(name)
