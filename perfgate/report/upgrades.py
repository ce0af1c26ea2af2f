"""The packages and variables in which the sides differ, in words."""

from __future__ import annotations

from collections.abc import Sequence

from perfgate.model import words
from perfgate.model.result import Case, Upgrade
from perfgate.report.causes import explaining_kernels

_MOST_NAMED = 4


def named(upgrades: Sequence[Upgrade], cases: Sequence[Case] = ()) -> str:
    """Those that have changed one of the cases come first."""
    guilty = {name for case in cases for name in case.culprits or ()}
    return words.listed([str(one) for one in sorted(upgrades, key=lambda one: one.name not in guilty)], _MOST_NAMED)


def culprits(case: Case, upgrades: Sequence[Upgrade]) -> str:
    """Those that have changed the case, if any has."""
    own = [upgrade for upgrade in upgrades if upgrade.name in (case.culprits or ())]
    return f"one or more of {named(own)}" if len(own) > 1 else named(own)


def blame(case: Case, upgrades: Sequence[Upgrade]) -> str:
    if case.culprits is None or not upgrades:
        return ""
    if not case.culprits:
        return f"the code, and not {named(upgrades)}"
    text = culprits(case, upgrades)
    if case.tuning:
        return f"{text}, under which a tuner chooses otherwise"
    if any(change.before and change.after for change in explaining_kernels(case)):
        return f"{text}, under which the same source gets other machine code"
    return text
