"""The report for a terminal or a CI log. The verdict comes last, where the eye lands."""

from __future__ import annotations

import io
import itertools
import re
import textwrap
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from perfgate.judge.status import Status
from perfgate.model.redaction import redacted
from perfgate.report.remarks import remarks_on
from perfgate.report.rows import RESULT_CHANGED, Row
from perfgate.report.summary import Summary, runner_facts

_STYLES = {
    "wrong": "bold red",
    "slower": "red",
    "error": "red",
    RESULT_CHANGED: "red",
    "accepted": "yellow",
    "faster": "green",
}
_STATUS_STYLES = {Status.PASSED: "bold green", Status.FAILED: "bold red", Status.INCOMPLETE: "bold yellow"}
_MOST_ROWS = 200
_MOST_UNTIMED = 10  # rows of cases that the check did not reach, which have no figure
_MOST_CAUSES = 20
_WIDE = 400  # columns, for what is no terminal


def plain(text: str) -> str:
    """Names and error text, with no secret, and nothing that a terminal or GitHub's runner would obey."""
    text = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", redacted(text)).replace("##[", "## [")
    return re.sub(r"^(\s*):(?=:)", r"\1: ", text, flags=re.MULTILINE)


def make_console(stderr: bool = False) -> Console:
    console = Console(stderr=stderr, highlight=False, markup=False, emoji=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = _WIDE
    return console


def say(console: Console, text: str, style: str = "") -> None:
    first, _, rest = text.partition("\n")
    console.print(Text(plain(first + (f"\n{textwrap.indent(rest, '    ')}" if rest else "")), style))


def print_report(summary: Summary, console: Console) -> None:
    for result in summary.results:
        say(console, f"{result.job_name}: {' · '.join(runner_facts(result))}", "dim")
    for absence in summary.absences:
        say(console, f"missing: {absence}", "yellow")
    rows = [*summary.notable, *(row for row in summary.rows if not row.needs_attention)]
    untimed = [row for row in rows if row.case.verdict == "inconclusive" and not row.case.metrics][_MOST_UNTIMED:]
    left_out = set(map(id, untimed))
    shown = [row for row in rows if id(row) not in left_out][:_MOST_ROWS]
    if rows:
        console.print()
        console.print(_table(shown, summary.several), soft_wrap=False)
        if len(rows) > len(shown):
            say(console, f"… and {len(rows) - len(shown):,} more; --json has them all")
    for mean in summary.means.shown:
        where = f" on {mean.runner}" if summary.several else ""
        line = f"{mean.operator}{where}: geometric mean {mean.change}{mean.interval} over {mean.cases} cases"
        say(console, line + (mean.losers and f"; slower: {mean.losers}"), "dim")

    console.print()
    for text, style in closing_lines(summary, [*shown, *untimed]):
        say(console, text, style)
    say(console, f"{summary.verdict}: {summary.headline}", _STATUS_STYLES[summary.status])


def render_text(summary: Summary) -> str:
    text = io.StringIO()
    console = Console(file=text, width=_WIDE, soft_wrap=True, color_system=None, force_jupyter=False)
    print_report(summary, console)
    return text.getvalue().rstrip()


def closing_lines(summary: Summary, rows: Sequence[Row]) -> Iterator[tuple[str, str]]:
    """What is said under the table of these rows, each line with its style."""
    for remark in remarks_on(rows):
        first, *others = remark.rows
        more = f" and {len(others)} more" if others else ""
        yield f"{first.case.id}{more}: {remark.text}", _STYLES.get(first.case.verdict, "")
    for line in itertools.islice(_why_lines(summary), _MOST_CAUSES):
        yield line, ""
    for prefix, messages, style in (
        ("old mismatch", summary.old_mismatches[:_MOST_ROWS], "yellow"),
        ("result changed", summary.changed[:_MOST_ROWS], "red"),
        ("a test that shows it", [f"\n{test}" for test in summary.tests], ""),
        ("gate changed", summary.loosened, "yellow"),
        ("note", summary.warnings, "yellow"),
        ("problem", summary.problems, "red"),
    ):
        for message in messages:
            yield f"{prefix}: {message}", style
    for title, command in summary.commands.items():
        yield f"{title}: {command}", ""


def _why_lines(summary: Summary) -> Iterator[str]:
    for cause in summary.causes:
        told = list(filter(cause.tells_in_full, cause.rows))
        for row in told:
            name = row.label + f" on {row.result.runner}" * summary.several
            others = len(cause.rows) - len(told) if row is told[0] else 0
            yield f"why {name} changed{f', and {others:,} more like it' * bool(others)}: {row.why}"


def columns_of(rows: Sequence[Row], several: bool) -> dict[str, Sequence[str]]:
    """By their titles, those that are not empty."""
    columns: dict[str, Sequence[str]] = {
        "verdict": [row.verdict for row in rows],
        "case": [row.label for row in rows],
        "label": [row.case.extra.get("label", "")[:60] for row in rows],
        "runner": [row.result.runner if several else "" for row in rows],
        "before": [row.before for row in rows],
        "after": [row.after for row in rows],
        "change": [row.change_of(row.time) for row in rows],
        "also": ["; ".join(row.other_changes) for row in rows],
        "reference": [row.peers for row in rows],
        "vs reference": [row.speed_up for row in rows],
        "throughput": [row.throughput for row in rows],
        "error": [row.error for row in rows],
    }
    return {title: cells for title, cells in columns.items() if any(cells)}


def _table(rows: Sequence[Row], several: bool) -> Table:
    columns = columns_of(rows, several)
    table = Table(box=None, pad_edge=False, header_style="bold")
    for title in columns:
        words = title in ("verdict", "case", "label", "runner", "also")
        wraps = title in ("case", "also")
        table.add_column(title, justify="left" if words else "right", no_wrap=not wraps, overflow="fold")
    for row, cells in zip(rows, zip(*columns.values(), strict=True), strict=True):
        table.add_row(*(Text(plain(" ".join(cell.split()))) for cell in cells), style=_STYLES.get(row.verdict))
    return table
