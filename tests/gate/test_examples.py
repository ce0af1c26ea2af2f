"""The replays' verdicts rest on real timing, so they are run by hand. Their edits must keep applying."""

import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", ["gather", "randn", "fill", "dequantize", "move", "last-element"])
def test_each_pull_request_changes_todays_ops(tmp_path, monkeypatch, name):
    monkeypatch.syspath_prepend(ROOT / "examples")
    from pull_requests import PULL_REQUESTS

    sides = []
    for side in ("before", "after"):
        shutil.copytree(ROOT / "ops", tmp_path / side / "ops", ignore=shutil.ignore_patterns("build", "*.so", "*.pyc"))
        for edit in getattr(PULL_REQUESTS[name], side):
            edit(tmp_path / side)
        sides.append([file.read_bytes() for file in sorted((tmp_path / side).rglob("*")) if file.is_file()])
    assert sides[0] != sides[1]
