"""`perfgate history`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import typer

from perfgate.cli import flags

if TYPE_CHECKING:
    from collections.abc import Iterator

    from perfgate.model.history import Timeline

_BARS = "▁▂▃▄▅▆▇█"
_MOST_BARS = 40


def history(keyword: flags.Keyword = None, html: flags.Html = None) -> None:
    """Show each case's baselines over time."""
    from perfgate.commands.history import history as read_history
    from perfgate.judge.status import Status
    from perfgate.model.files import require_writable, write_text
    from perfgate.report.terminal import plain

    require_writable(html)
    timelines, warnings = read_history(keyword)
    for line in [*(line for timeline in timelines for line in _describe(timeline)), *warnings]:
        print(plain(line))
    if not timelines:
        wanted = f" matches {keyword!r}; check -k, or" if keyword else ";"
        print(plain(f"No committed baseline{wanted} run `perfgate update-baselines` and commit what it writes."))
        raise typer.Exit(Status.INCOMPLETE)
    if html:
        from perfgate.report.page import render_history_page

        write_text(html, render_history_page(timelines, warnings))


def _describe(timeline: Timeline) -> Iterator[str]:
    from perfgate.report import units

    times = [point.time for point in timeline.points]
    bars = "".join(_BARS[round((len(_BARS) - 1) * time / max(times))] for time in times[-_MOST_BARS:])
    ends = f"{units.seconds(times[0])} → {units.seconds(times[-1])}" if len(times) > 1 else units.seconds(times[0])
    yield f"{timeline.id} on {timeline.machine}: {bars} {ends}{' (removed)' * timeline.removed}"
    for point in timeline.points:
        if point.step:
            change = f"{units.percent(point.step)} {'paired' if point.paired else 'stored'}"
            yield f"  {point.date[:10]} {point.commit[:7]} {change:>15} {units.seconds(point.time):>8}  {point.subject}"
