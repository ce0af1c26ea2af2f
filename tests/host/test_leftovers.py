"""Undoing what a script has done to its tree."""

import os
import time
from types import SimpleNamespace

from perfgate.host.clones import Cloner
from perfgate.host.leftovers import Pristine
from perfgate.host.trees import Tree
from perfgate.model.config import Config


def test_workers_do_not_share_a_file_that_was_put_back(tmp_path):
    tree = Tree("after", "", tmp_path / "built", {"times.csv": b""}, Config(), tmp_path / "built")
    for folder in (tree.root, tree.site, tree.cache):
        folder.mkdir(parents=True)
    (table := tree.root / "times.csv").write_text("committed")
    os.utime(table, (1, 1))
    cloner = Cloner(tree, SimpleNamespace(fresh=lambda kind: tmp_path / "clone"))
    pristine = Pristine(tree.root, tmp_path / "store", lambda name: True)
    time.sleep(0.05)  # a file's clock is coarser than Python's
    table.write_text("by the survey")
    pristine.restore(tree.root)
    (cloner.clone().root / "times.csv").write_text("by a worker")
    assert table.read_text() == "committed"
