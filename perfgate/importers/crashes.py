"""Lines by which a log shows that its run failed."""

from __future__ import annotations

import re

# Each starts its line, so none can match inside a JSON string.
_SIGNS = [
    # pytest and Python
    r"(FAILED|ERROR) \S+\.py\b",
    r"(=+ )?(\d+ \w+, )*[1-9]\d* (failed|errors?)(, \d+ \w+)* in [\d.]+ ?s",
    r"!+ (KeyboardInterrupt|Interrupted|stopping after)",
    r"\++ Timeout \++$",
    r"INTERNALERROR>",
    r"(\w+ +)?Traceback \(most recent call last\)",
    r"Fatal Python error",
    # C++ and Catch2
    r"terminate called ",
    r"libc\+\+abi: terminating",
    r"\S+: \S+:\d+: .*Assertion .* failed",
    r"\S+:\d+: FAILED:",
    r"test cases: .*\| +[1-9]\d* failed(?! as expected)",
    # Rust
    r"thread '.*panicked at",
    r"error: (bench failed|could not compile)",
    # shells, make and GitHub's runner
    r"(\S+: line \d+: +\d+ |\[\d+\]\+? +(\d+ )?|zsh: )?"
    r"((?i:segmentation fault|bus error|illegal instruction|floating point exception)|Aborted|Killed|Terminated)"
    r"( \(core dumped\)|: \d+$|  |$)",
    r"g?make(\[\d+\])?: \*\*\* ",
    r"(##\[error\]|Error: )Process completed with exit code",
]
_SIGN = re.compile(rf"^ {{0,8}}(?:{'|'.join(_SIGNS)}).*", re.MULTILINE)


def first_sign(text: str) -> list[str]:
    """The first such line with its number, if there is one."""
    if not (sign := _SIGN.search(text)):
        return []
    number = text.count("\n", 0, sign.start()) + 1
    return [f"line {number}: {sign[0].strip()[:300]}"]
