"""Benchmarks that are not pytest's tests, collected as if they were."""

from __future__ import annotations

from pathlib import Path

import pytest


class Loader:
    """A plugin for a session that is given files of one kind, and none of the project's pytest settings."""

    @pytest.hookimpl(tryfirst=True)
    def pytest_collect_directory(self, path: Path, parent: pytest.Collector) -> pytest.Collector:
        """As a package, pytest would import it."""
        return pytest.Dir.from_parent(parent, path=path)
