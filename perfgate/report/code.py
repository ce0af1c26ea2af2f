"""The report of `perfgate code`, for a terminal and as markdown. It never claims a time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.table import Table
from rich.text import Text

from perfgate.judge.status import Status
from perfgate.model import words
from perfgate.model.kernels import CodeReport, Compiled, Kernel, without_parameters
from perfgate.model.redaction import redacted
from perfgate.model.result import KernelCode
from perfgate.report import escape, units, upgrades
from perfgate.report.kernel_causes import code_changes
from perfgate.report.markdown import STATUS_ICONS
from perfgate.report.names import short_name
from perfgate.report.terminal import plain, say

_ORDER = ("broken", "unknown", "changed", "new", "removed", "same")
_HEADINGS = ("target", "instructions", "registers", "spills", "shared memory")
_MOST_SHOWN = 20  # kernels
_OF_TRITON = (
    "Kernels were compiled as they were launched when the baselines were recorded; "
    "host code or a tuner may now launch them otherwise."
)
_OF_CUDA = "The host code that launches CUDA C++ kernels was not compared."


def status_of_code(report: CodeReport) -> Status:
    if any(kernel.verdict == "broken" for kernel in report.kernels):
        return Status.FAILED
    return (
        Status.INCOMPLETE if report.problems or any(k.verdict == "unknown" for k in report.kernels) else Status.PASSED
    )


def print_code_report(report: CodeReport, console: Console) -> None:
    if rows := _rows(report):
        table = Table(*_headings(report), box=None, pad_edge=False, header_style="bold")
        for row in rows:
            table.add_row(*(Text(plain(cell)) for cell in row))
        console.print(table, soft_wrap=False)
        console.print()
    for text in [*_remarks(report), *(f"problem: {problem}" for problem in report.problems), *_notes(report)]:
        say(console, text)
    say(console, _headline(report), "bold")


def render_code_report(report: CodeReport) -> str:
    report = redacted(report)
    lines = [f"### {STATUS_ICONS[status_of_code(report)]} {escape.text(_headline(report))}", ""]
    if rows := _rows(report):
        lines += [f"| {' | '.join(_headings(report))} |", f"|{' --- |' * 3}{' ---: |' * 4}"]
        lines += [
            f"| {' | '.join([*(escape.cell(escape.name(name)) for name in row[:2]), *map(escape.text, row[2:])])} |"
            for row in rows
        ]
        lines.append("")
    for text in [*_remarks(report), *report.problems]:
        first, _, rest = text.partition("\n")
        lines += [escape.prose(first), *([escape.block(rest)] if rest else []), ""]
    for kernel in _shown(report):
        if (one := _example(kernel)) and one.change and one.change.diff:
            title = escape.html(f"{_name(kernel)} for {one.target}")
            lines += [
                f"<details><summary>{title}</summary>",
                "",
                escape.block(one.change.diff, "diff"),
                "",
                "</details>",
                "",
            ]
    return "\n".join([*lines, *(f"<sub>{escape.prose(note)}</sub>\n" for note in _notes(report))])


def _headline(report: CodeReport) -> str:
    found = Counter[str](kernel.verdict for kernel in report.kernels)
    counts = ", ".join(f"{found[verdict]:,} {verdict}" for verdict in _ORDER if found[verdict])
    under = f" under {upgrades.named(report.upgrades)}" if report.upgrades else ""
    return f"Kernels{under}: {counts or 'none compared'}"


def _headings(report: CodeReport) -> list[str]:
    places = {"file" if kernel.files else "case" for kernel in _shown(report) if kernel.compiled}
    return ["kernel", " or ".join(sorted(places)), *_HEADINGS]


def _notable(report: CodeReport) -> list[Kernel]:
    return [kernel for kernel in report.kernels if kernel.compiled or kernel.verdict != "same"]


def _shown(report: CodeReport) -> list[Kernel]:
    return sorted(_notable(report), key=lambda kernel: _ORDER.index(kernel.verdict))[:_MOST_SHOWN]


def _name(kernel: Kernel) -> str:
    return without_parameters(kernel.name)[:120] if kernel.files else kernel.name.rpartition(":")[2]


def _rows(report: CodeReport) -> list[list[str]]:
    return [
        [_name(kernel), kernel.files[0] if kernel.files else short_name(one.case), one.target, *_figures(one)]
        for kernel in _shown(report)
        for one in kernel.compiled
        if one.change or one.error_after
    ]


def _figures(one: Compiled) -> list[str]:
    def figure(show: Callable[[KernelCode], str]) -> str:
        sides = (one.change.before, one.change.after) if one.change else ()
        return " → ".join(dict.fromkeys(show(code) for code in sides if code))

    if one.error_after:
        return ["fails on both sides" if one.error_before else "does not compile", "", "", ""]
    return [
        figure(lambda code: f"{code.instructions:,}"),
        figure(lambda code: str(code.registers)),
        figure(lambda code: units.size(code.stack_bytes)),
        figure(lambda code: units.size(code.shared_bytes)),
    ]


def _example(kernel: Kernel) -> Compiled | None:
    """The one whose code has changed most in size."""

    def gain(one: Compiled) -> int:
        change = one.change
        return (
            abs(change.after.instructions - change.before.instructions)
            if change and change.before and change.after
            else -1
        )

    return max((one for one in kernel.compiled if one.change), key=gain, default=None)


def _remarks(report: CodeReport) -> Iterator[str]:
    for kernel in _shown(report):
        name, tried = f"`{_name(kernel)}`", len({one.case for one in kernel.compiled})
        failing = [one for one in kernel.compiled if one.error_after and (kernel.message or not one.error_before)]
        if kernel.files:
            yield f"{name}{_of_cuda(kernel)}."
        elif kernel.message:
            yield f"{name}: {kernel.message}" + (f"\n{failing[0].error_after}" if failing else "")
        elif failing:
            targets = ", ".join(dict.fromkeys(one.target for one in failing))
            yield f"{name} does not compile for {targets}:\n{failing[0].error_after}"
        elif (one := _example(kernel)) and one.change:
            described = ", ".join(code_changes(one.change)) or "its machine code differs"
            yield f"{name} for {one.target}: {described}. It runs in {words.count(len(kernel.cases), 'case')}."
        else:
            scope = (
                ""
                if tried >= kernel.signatures
                else f" in {tried} of its {kernel.signatures} signatures (--all tries each)"
            )
            yield f"{name} {'has' if report.upgrades else 'was edited, and has'} the same machine code{scope}."


def _of_cuda(kernel: Kernel) -> str:
    """What follows its name."""
    one = _example(kernel)
    if not (one and one.change):
        return f" is new, in {kernel.files[0]}" if kernel.verdict == "new" else f" is gone from {kernel.files[0]}"
    if one.change.before and one.change.after:
        same = "the same instructions, but other registers, other data in its module, or a change in what it calls"
        return f" for {one.target}: {', '.join(code_changes(one.change)) or same}"
    if one.change.before or one.change.after:
        return f" is {'now' if one.change.after else 'no longer'} built for {one.target}"
    if one.target.startswith("compute_"):
        return f" for {one.target}: its PTX differs; build it for an `sm_` target to see how"
    return f" for {one.target}: its code differs; to show how takes a cuobjdump and an nvdisasm as new as nvcc"


def _notes(report: CodeReport) -> Iterator[str]:
    if (hidden := len(_notable(report)) - _MOST_SHOWN) > 0:
        yield f"{words.count(hidden, 'more kernel')} are in the JSON report."
    if report.other_files and report.kernels:
        yield f"Also changed, and seen only as far as these kernels call it: {words.listed(report.other_files, 3)}."
    if report.kernels:
        limits = dict.fromkeys(_OF_CUDA if kernel.files else _OF_TRITON for kernel in report.kernels)
        yield " ".join(["Nothing was run or timed.", *limits])
