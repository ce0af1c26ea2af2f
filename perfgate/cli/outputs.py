"""The files that a command was asked to write, and its report in the terminal."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from pathlib import Path

import msgspec
from rich.console import Console

from perfgate.judge.status import Status
from perfgate.model.files import encode_json, require_writable, write_json, write_text
from perfgate.model.result import Result
from perfgate.report.summary import Summary
from perfgate.report.terminal import make_console, print_report

_STANDARD_OUTPUT = Path("-")


def file_of(json: Path | None) -> Path | None:
    return None if json == _STANDARD_OUTPUT else json


def print_record(record: msgspec.Struct) -> None:
    sys.stdout.buffer.write(encode_json(record).encode() + b"\n")
    sys.stdout.flush()


def write_record(record: msgspec.Struct, json: Path) -> None:
    if json == _STANDARD_OUTPUT:
        print_record(record)
    else:
        write_json(json, record)


def console_beside(json: Path | None) -> Console:
    """For the report, which gives way to JSON on standard output."""
    return make_console(stderr=json == _STANDARD_OUTPUT)


@dataclass(frozen=True)
class Outputs:
    json: Path | None
    markdown: Path | None
    html: Path | None

    def __post_init__(self) -> None:
        require_writable(file_of(self.json), self.markdown, self.html)

    def deliver(self, result: Result) -> Status:
        summary = Summary([result])
        try:
            if self.json:
                write_record(result, self.json)
            self.write_reports(summary)
        finally:
            print_report(summary, console_beside(self.json))
        return summary.status

    def write_reports(self, summary: Summary) -> None:
        if self.markdown:
            from perfgate.report.markdown import render_summary

            write_text(self.markdown, render_summary(summary))
        if self.html:
            from perfgate.report.page import render_page

            write_text(self.html, render_page(summary))
