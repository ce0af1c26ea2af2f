"""The templates of the HTML reports."""

from __future__ import annotations

import jinja2


def html_template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("perfgate.report"), undefined=jinja2.StrictUndefined, autoescape=True
    )
    return environment.get_template(f"{name}.html.j2")
