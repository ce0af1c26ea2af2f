"""A calibration, for the terminal."""

from __future__ import annotations

from rich.console import Console
from rich.table import Table
from rich.text import Text

from perfgate.model.calibration import Calibration, Resolution
from perfgate.model.metrics import METRICS
from perfgate.report import units
from perfgate.report.terminal import plain, say
from perfgate.stats.distributions import rate_interval


def rate(count: int, trials: int) -> str:
    """With its 95% interval."""
    low, high = rate_interval(count, trials)
    return f"{count:,} of {trials:,} ({low * 100:.3g} to {high * 100:.3g}%)"


def print_calibration(found: Calibration, console: Console) -> None:
    say(console, f"{found.runner}: {found.machine.gpu or found.machine.cpu}", "dim")
    if found.cases:
        console.print()
        console.print(_table(found), soft_wrap=False)
        console.print()
        say(console, f"Runs of identical code with a false alarm: {rate(found.false_alarms, found.runs)}")
        say(console, f"With a false `faster`: {rate(found.false_gains, found.runs)}")
        say(console, f"With a case too doubtful to pass: {rate(found.incomplete, found.runs)}")
        for catches in found.catches:
            say(console, f"Slowdowns of {catches.slowdown * 100:g}% caught: {rate(catches.caught, catches.trials)}")
        say(console, f"Ranges are 95% intervals. A run takes {found.seconds:,.0f} s on identical code.", "dim")
    for case in found.cases:
        if case.unstable:
            say(console, f"unstable: {_name(case)}: {case.unstable}", "yellow")
    for advice in found.advice or ["Nothing was seen to disturb timing: no slow governor, other load or throttling."]:
        say(console, f"advice: {advice}", "yellow" if found.advice else "")
    for problem in found.problems:
        say(console, f"problem: {problem}", "red")


def _name(case: Resolution) -> str:
    return f"{case.id} ({label})" if (label := METRICS[case.metric].label) else case.id


def _table(found: Calibration) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    table.add_column("case", overflow="fold")
    for title in ("time", "threshold", "noise", "smallest detectable", "inconclusive"):
        table.add_column(title, justify="right", no_wrap=True)
    for case in found.cases:
        table.add_row(
            Text(plain(_name(case))),
            units.seconds(case.time),
            f"{case.threshold:.1%}",
            f"{case.noise:.1%}",
            "none" if case.detectable is None else f"{case.detectable:.1%}",
            f"{case.inconclusive} of {found.runs}",
            style="yellow" if case.unstable else None,
        )
    return table
