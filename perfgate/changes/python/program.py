"""The Python files that a survey loaded, and the parts of them on which a test depends.

A trace shows the functions that a test called. It does not show the constants that those read, the kernels that a
compiler read for them, or the functions whose results an earlier test left in a cache. The code's names lead to those.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field

from perfgate.changes.python.modules import EFFECTS, Import, Module, is_function, single_imports
from perfgate.changes.python.syntax import Mention, is_cached

Part = tuple[str, str]  # a file, and a name as in `modules`

_IMPLICIT = {"__init__", "__new__", "__post_init__", "__call__", "__getattr__", "__getitem__", "__missing__"}
_ALL_NAMES = {"globals", "vars", "eval", "exec"}

module_of = functools.lru_cache(maxsize=1 << 13)(Module)  # the sides have most files in common


@dataclass
class _Links:
    parts: set[Part] = field(default_factory=set)
    callees: set[Part] = field(default_factory=set)  # plain functions
    attributes: set[str] = field(default_factory=set)  # of objects that are not known to be modules
    followed: set[tuple[str, Mention]] = field(default_factory=set)


class Program:
    def __init__(self, sources: Mapping[str, bytes], files: Mapping[str, str], inspected: Set[Part]) -> None:
        """`files` has each module's, by its full name."""
        self._sources, self._files, self._inspected = sources, files, inspected
        self._names = {file: name for name, file in files.items()}
        self._packages = {".".join(name.split(".")[:end]) for name in files for end in range(1, name.count(".") + 2)}
        self._links = functools.cache(self._find_links)
        self._methods = functools.cache(self._find_methods)

    def module(self, file: str) -> Module:
        return module_of(self._sources[file])

    def reach(self, start: Iterable[Part], with_callees: bool) -> set[Part]:
        """Callees count whether or not they ran, and so do the methods that are named of the classes that count."""
        found, attributes, methods, waiting = set[Part](), set(_IMPLICIT), set[Part](), set(start)
        while waiting:
            found |= waiting
            following: set[Part] = set()
            for part in waiting:
                links = self._links(part)
                following |= links.parts | links.callees if with_callees else links.parts
                following.update(*(self._by_name.get(name, ()) for name in links.attributes - attributes))
                attributes |= links.attributes
                methods |= self._methods(part)
            following |= methods & self._inspected
            if with_callees:
                following |= {method for method in methods if method[1][:-2].rpartition(".")[2] in attributes}
            waiting = following - found
        return found

    def is_named(self, name: str) -> bool:
        """By any code, whether or not that ran."""
        return any(name.encode() in source and name in module_of(source).words for source in self._sources.values())

    def imported_by(self, file: str, statement: Import) -> str:
        """The module's full name."""
        if isinstance(statement, ast.Import):
            return statement.names[0].name
        own = self._names.get(file, "").split(".") + ["__init__"] * file.endswith("/__init__.py")
        return ".".join(filter(None, [*(own[: -statement.level] if statement.level else ()), statement.module]))

    def _find_methods(self, part: Part) -> set[Part]:
        file, name = part
        module = self.module(file)
        return {(file, m) for m in module.parts if m.startswith(f"{name}.")} if module.is_class(name) else set()

    @functools.cached_property
    def _by_name(self) -> dict[str, list[Part]]:
        """What an attribute may be, if its object is in fact a module."""
        found: dict[str, list[Part]] = {}
        for file in self._sources:
            for part in self._values_in(file):
                found.setdefault(part[1].removesuffix("()"), []).append(part)
        return found

    def _values_in(self, file: str) -> Iterator[Part]:
        """What other code can use of it, and leave no trace."""
        module = self.module(file)
        for name in module.parts:
            is_data = not (is_function(name) or f"{name}()" in module.parts or name in module.imports)
            if (is_data and name != EFFECTS) or (file, name) in self._inspected:
                yield file, name

    def _find_links(self, part: Part) -> _Links:
        file, name = part
        mentions = self.module(file).mentions(name)
        links = _Links(attributes=set(mentions.attributes))
        if is_function(name):
            links.parts.add((file, name[:-2].partition(".")[0]))
        inner = [single for statement in mentions.imports for single in single_imports(statement)]
        for mention in mentions.rooted:
            self._follow(file, mention, links)
            for bound, statement in inner:
                if bound == mention.names[0]:
                    self._follow_import(file, statement, mention, links)
            if mention.names[0] in _ALL_NAMES:
                links.parts.update(self._values_in(file))
        return links

    def _follow(self, file: str, mention: Mention, links: _Links) -> None:
        """A name that the file lacks counts too: a change may define it."""
        if (file, mention) in links.followed:
            return
        links.followed.add((file, mention))
        module, (name, *rest) = self.module(file), mention.names
        links.parts.add((file, name))
        if (function := (file, f"{name}()"))[1] in module.parts:
            if function in self._inspected or any(map(is_cached, module.parts[function[1]])):
                links.parts.add(function)
            elif mention.called:
                links.callees.add(function)
        if name not in module.imports:
            links.attributes.update(rest)
        for statement in module.imports.get(name, ()):
            self._follow_import(file, statement, mention, links)
        for statement in module.imports.get("*", ()):
            if (other := self._files.get(self.imported_by(file, statement), "")) in self._sources:
                self._follow(other, mention, links)

    def _follow_import(self, file: str, statement: Import, mention: Mention, links: _Links) -> None:
        alias, origin, rest = statement.names[0], self.imported_by(file, statement), mention.names[1:]
        if isinstance(statement, ast.Import):
            self._enter(origin if alias.asname else origin.partition(".")[0], Mention(rest, mention.called), links)
        elif self._files.get(origin) == file:
            self._enter(f"{origin}.{alias.name}", Mention(rest, mention.called), links)
        else:
            self._enter(origin, Mention((alias.name, *rest), mention.called), links)

    def _enter(self, module: str, mention: Mention, links: _Links) -> None:
        file = self._files.get(module, "")
        if not mention.names:  # the module itself is passed on
            links.parts.update(self._values_in(file) if file in self._sources else ())
            return
        if file in self._sources:
            self._follow(file, mention, links)
        inner = f"{module}.{mention.names[0]}"
        if inner in self._packages and not (file in self._sources and mention.names[0] in self.module(file).parts):
            self._enter(inner, Mention(mention.names[1:], mention.called), links)
