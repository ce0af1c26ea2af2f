"""Selections that can match nothing. Collecting would show that too, but only after the builds."""

from __future__ import annotations

import difflib
import itertools
import os
import re
from collections.abc import Sequence

from perfgate.host.trees import Tree
from perfgate.model import case_id
from perfgate.model.config import CONFIG_FILE
from perfgate.pipeline.keyword import compiled
from perfgate.pipeline.options import Options

# Ids take these from Python, pytest and the array libraries.
_OF_LIBRARIES = re.compile(
    r"b?float|u?int|complex|half|double|long|bool|cuda|cpu|torch|numpy|true|false|none|inf|nan|main|scalar|lambda"
    r"|param|threads|call|dtype|shape"
)
_MOST_WORDS, _LARGEST_FILE = 10, 4 << 20


def find_typo(options: Options, selectors: Sequence[str], after: Tree, base: Tree | None) -> str | None:
    """An id is made of words that some file of the project has."""
    trees = [tree for tree in (after, base) if tree]
    for flag, expression in {"-k": options.keyword, "-m": options.marker}.items():
        if expression and (word := _word_that_rules_out_all(flag, expression, trees)):
            return f"{flag} selects nothing, since no file of the project has the word {word!r}; check its spelling."
    for selector in selectors:
        if word := _unknown_word(selector.partition("::")[2], trees):
            return f"{selector} names nothing, since no file of the project has the word {word!r}; check its spelling."
    for key, paths in {"benchmarks": after.config.benchmarks, "accuracy": after.config.accuracy}.items():
        for path in map(case_id.module_of, paths or ()):
            if meant := _meant_path(path, after):
                return f"{CONFIG_FILE}: `{key}` lists {path}, which is missing; did you mean {meant}?"
    return None


def _word_that_rules_out_all(flag: str, expression: str, trees: Sequence[Tree]) -> str | None:
    holds = compiled(flag, expression)
    words = sorted(set(re.findall(r"[^\s()]+", expression)) - {"and", "or", "not"})
    if len(words) > _MOST_WORDS or re.search(r"\w\(", expression):
        return None
    unknown = {word: part for word in words if (part := _unknown_word(word, trees))}
    possible = [word for word in words if word not in unknown]
    choices = (some for size in range(len(possible) + 1) for some in itertools.combinations(possible, size))
    if any(holds(some.__contains__) for some in choices):
        return None
    return next(iter(unknown.values()), None)


def _unknown_word(text: str, trees: Sequence[Tree]) -> str | None:
    words = [word for word in re.findall(r"[a-z]{3,}", text.lower()) if not _OF_LIBRARIES.fullmatch(word)]
    return next((word for word in words if not any(_has_word(tree, word) for tree in trees)), None)


def _has_word(tree: Tree, word: str) -> bool:
    paths = (tree.root / name for name in sorted(tree.files, key=lambda name: not name.endswith(".py")))
    readable = (path for path in paths if os.path.isfile(path) and path.stat().st_size < _LARGEST_FILE)
    in_names = any(word in name.lower() for name in tree.files)
    return in_names or any(word.encode() in path.read_bytes().lower() for path in readable)


def _meant_path(path: str, tree: Tree) -> str | None:
    """A build may make the path, so only one that is nearly another's is taken for a slip."""
    if (tree.root / path).exists() or os.path.basename(path) in (tree.config.build or ""):
        return None
    known = {*tree.files, *map(os.path.dirname, tree.files)}
    siblings = [name for name in known if os.path.splitext(name)[1] == os.path.splitext(path)[1]]
    return next(iter(difflib.get_close_matches(path, siblings, n=1, cutoff=0.9)), None)
