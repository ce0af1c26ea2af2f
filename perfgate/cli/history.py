"""`perfgate history`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from perfgate.cli import flags
from perfgate.errors import PerfgateError

if TYPE_CHECKING:
    from collections.abc import Iterator

    from perfgate.model.history import Timeline

_BARS = "▁▂▃▄▅▆▇█"
_MOST_BARS = 40


def history(
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="[PATH]...", help="What --measure times. Default: all.", show_default=False),
    ] = None,
    keyword: flags.Keyword = None,
    html: flags.Html = None,
    measure: Annotated[
        list[str] | None,
        typer.Option(metavar="REVS", help="First time these commits: a range, a pattern of tags, or one of several."),
    ] = None,
    threshold: flags.Threshold = None,
    budget: flags.Budget = None,
    timeout: flags.Timeout = None,
    python: flags.Python = None,
) -> None:
    """Show each case over time."""
    from perfgate.commands.history import history as read_history
    from perfgate.judge.status import Status
    from perfgate.model.files import require_writable, write_text
    from perfgate.report.terminal import plain

    require_writable(html)
    if paths and not measure:
        raise PerfgateError("paths say what --measure times; to select what is shown, use -k")
    measured = None
    if measure:
        from perfgate.cli.progress import show_progress
        from perfgate.commands.measure_history import measure_history
        from perfgate.pipeline.options import Options

        limit = flags.percentage(threshold)
        options = Options(
            paths=paths or (), keyword=keyword, threshold=limit, budget=budget, timeout=timeout, python=python
        )
        with show_progress() as progress:
            measured = measure_history(measure, options, progress)
    timelines, warnings = read_history(None if measured else keyword)
    if measured:
        timelines = [line for line in timelines if any(line.id == own.id for own in measured.timelines)]
        warnings += measured.warnings
    for line in [*(line for timeline in timelines for line in _describe(timeline)), *warnings]:
        print(plain(line))
    if measured and not measured.timelines:
        print("Nothing was measured.")
        raise typer.Exit(Status.INCOMPLETE)
    if not timelines:
        wanted = f" matches {keyword!r}; check -k, or" if keyword else ";"
        print(plain(f"No committed baseline{wanted} run `perfgate update-baselines` and commit what it writes."))
        print("To time past commits now, give --measure, as in `perfgate history --measure 'v*'`.")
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
