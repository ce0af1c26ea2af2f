"""The lines of Rust's `#[bench]`, which the bencher crate and criterion's `--output-format bencher` print too."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from perfgate.importers.reading import FormatError, failed, in_unit, relative, skipped, unfinished
from perfgate.model.reading import Reading

_TEST = re.compile(r" *[.iF]*test (?P<name>\S.*?)(?<! ) +\.\.\.(?: (?!\.\.\. )(?P<rest>.*)|$)")
_NUMBER = r"\d[\d,]*(?:\.\d+)?"
_FIGURE = re.compile(rf"bench: +(?P<value>{_NUMBER}) (?P<unit>\S+/iter) \(\+/- (?P<spread>{_NUMBER})\)")
_BEGUN = re.compile(r"(^ *|\.\.\. )bench: +\d", re.MULTILINE)
_OUTCOME = re.compile(r"(?P<word>ok|FAILED|ignored)(?:, (?P<reason>.*)| [<(].*)?")
_RUNNING = re.compile(r"^ *running \d+ tests?$", re.MULTILINE)
_OWN_SUMMARY = re.compile(r"^ *test result: .* [1-9]\d* measured; \d+ filtered out", re.MULTILINE)
# libtest and the bencher crate give the range of the middle 90% of 50 samples, and criterion one deviation.
_DEVIATIONS_IN_RANGE, _SAMPLES, _FEWEST_OF_CRITERION = 3.29, 50, 10


def recognises(text: str) -> bool:
    return bool(_BEGUN.search(text)) and any(map(_TEST.match, text.splitlines()))


def has_only_tests(text: str) -> bool:
    """Nothing was measured. `cargo bench` also prints this before any other harness's results."""
    return bool(_RUNNING.search(text))


def is_of_rustc(text: str) -> bool:
    """Whether libtest itself printed it. The other two take other arguments."""
    return bool(_OWN_SUMMARY.search(text))


def read(text: str) -> Iterator[Reading]:
    """What a benchmark prints comes between its name and its result."""
    running, ranges = "", False
    for number, line in enumerate(text.splitlines(), 1):
        if _RUNNING.match(line) or line.lstrip().startswith("test result: "):
            ranges = "test result: " not in line
        rest = line.strip()
        if test := _TEST.fullmatch(line):
            if running:
                yield unfinished(running)
            running, rest = test["name"], (test["rest"] or "").strip()
        if not running:
            continue
        if figure := _FIGURE.search(rest):
            yield _reading(running, figure, ranges)
        elif outcome := _OUTCOME.fullmatch(rest):
            if outcome["word"] == "FAILED":
                yield failed(running, "it failed")
            elif outcome["word"] == "ignored":
                yield skipped(running, outcome["reason"] or "it is ignored")
        elif rest.startswith("bench:"):
            raise FormatError(f"line {number} is cut short")
        else:
            continue
        running = ""
    if running:
        yield unfinished(running)


def _reading(name: str, figure: re.Match[str], ranges: bool) -> Reading:
    value, spread = (float(figure[part].replace(",", "")) for part in ("value", "spread"))
    deviation, count = (spread / _DEVIATIONS_IN_RANGE, _SAMPLES) if ranges else (spread, _FEWEST_OF_CRITERION)
    step = Reading(name, 0.1 ** len(figure["value"].partition(".")[2]))
    reading = in_unit(Reading(name, value, spread=relative(deviation, value), count=count), figure["unit"])
    return replace(reading, resolution=in_unit(step, figure["unit"]).value)
