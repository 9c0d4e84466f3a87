"""The templates of our HTML pages, in which every value is escaped."""

from pathlib import Path

import jinja2


def page_template(name: str) -> jinja2.Template:
    template: jinja2.Template = jinja2.Template(
        Path(__file__).with_name(name).read_text(encoding="utf-8"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return template
