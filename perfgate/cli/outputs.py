"""The files that a command was asked to write, and its report in the terminal."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from perfgate.judge.status import Status
from perfgate.model.files import require_writable, write_text
from perfgate.model.result import Result, write_result
from perfgate.report.summary import Summary
from perfgate.report.terminal import make_console, print_report


@dataclass(frozen=True)
class Outputs:
    json: Path | None
    markdown: Path | None
    html: Path | None

    def __post_init__(self) -> None:
        require_writable(self.json, self.markdown, self.html)

    def deliver(self, result: Result) -> Status:
        summary = Summary([result])
        try:
            if self.json:
                write_result(result, self.json)
            self.write_reports(summary)
        finally:
            print_report(summary, make_console())
        return summary.status

    def write_reports(self, summary: Summary) -> None:
        if self.markdown:
            from perfgate.report.markdown import render_summary

            write_text(self.markdown, render_summary(summary))
        if self.html:
            from perfgate.report.page import render_page

            write_text(self.html, render_page(summary))
