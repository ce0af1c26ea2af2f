"""Which version of each configured command a side runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from perfgate.gate.options import Options
from perfgate.measure.clock import OutOfTime
from perfgate.measure.pool import Pool
from perfgate.measure.programs import survey_program
from perfgate.measure.survey import Found, Survey
from perfgate.measure.trees import Tree
from perfgate.measure.trial import TrialFailure
from perfgate.model.config import Command
from perfgate.model.keyword import keyword_filter


class Programs:
    """An edited command runs as the base had it, if that still works, so that the edit cannot hide a slowdown."""

    def __init__(self, pool: Pool, options: Options, after: Tree, base: Tree | None) -> None:
        self._pool, self._after = pool, after
        self._trees = [tree for tree in (base, after) if tree]
        commands = [command.name for tree in self._trees for command in tree.config.commands]
        self.names = [] if options.marker else list(dict.fromkeys(commands))  # they have no markers
        self._selects = keyword_filter(options.keyword if self.names else None)

    def survey(self, survey: Survey, names: Sequence[str], wanted: Callable[[str], bool]) -> None:
        for name in names:
            own = _named(survey.tree, name)
            if survey.tree is self._after:
                versions = [command for tree in self._trees for command in _named(tree, name)] if own else []
            else:  # a new command is tried on the old code
                versions = own or _named(self._after, name)
            try:
                cases = self._first_that_works(survey, versions)
                survey.cases |= {case.id: case for case in cases if wanted(case.id) and self._selects(case.id)}
            except TrialFailure as failure:
                if own:
                    survey.cut_short[name] = Found(name, name, "error", str(failure))
            except OutOfTime:
                survey.cut_short[name] = Found(name, name, "unreached")

    def _first_that_works(self, survey: Survey, versions: Sequence[Command]) -> list[Found]:
        for command in versions:
            try:
                return survey_program(self._pool, survey, command)
            except TrialFailure:
                if command == versions[-1]:
                    raise
        return []


def _named(tree: Tree, name: str) -> list[Command]:
    return [command for command in tree.config.commands if command.name == name]
