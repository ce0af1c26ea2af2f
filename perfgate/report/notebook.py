"""The terminal's report as HTML for a notebook's cell. It takes the notebook's own colours, light or dark."""

from __future__ import annotations

from perfgate.report.summary import Summary, runner_facts
from perfgate.report.templating import html_template
from perfgate.report.terminal import closing_lines, columns_of


def render_cell(summary: Summary) -> str:
    columns = columns_of(summary.rows, summary.several)
    return html_template("cell").render(
        summary=summary,
        facts=[fact for result in summary.results for fact in runner_facts(result)],
        titles=list(columns),
        rows=zip(*columns.values(), strict=True),
        lines=[text for text, _ in closing_lines(summary, summary.rows)],
    )
