"""The pytest plugin: the `perf` fixture and the `comprehensive` marker. PYTEST_DONT_REWRITE."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from perfgate.worker.frontends.fixture import Perf
    from perfgate.worker.meters import Meter

DRIVER = "perfgate-driver"


class _Hooks:
    @pytest.hookspec(firstresult=True)
    def pytest_perfgate_meter(self, name: str) -> Meter | None:
        """A meter to use in place of perfgate's own of this name, or None."""


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(_Hooks)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("perfgate").addoption(
        "--perfgate-level",
        choices=["core", "comprehensive"],
        default="comprehensive",
        help="'core' leaves out the tests marked comprehensive (default: run all)",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "comprehensive: keeps a perfgate case out of the core level")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if config.getoption("perfgate_level") == "core":
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("comprehensive")])
        items[:] = [item for item in items if not item.get_closest_marker("comprehensive")]


@pytest.fixture
def perf(request: pytest.FixtureRequest) -> Perf:
    """Measure a callable under `perfgate check`; under plain pytest, call it once and check its result."""
    from perfgate.worker.frontends.fixture import Perf

    driver = request.config.pluginmanager.get_plugin(DRIVER)
    return Perf(driver.serve) if driver else Perf()
