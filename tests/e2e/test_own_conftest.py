"""`make demo` checks this repository, so its conftest.py must load in a worker."""

import shutil
from pathlib import Path

TESTS = Path(__file__).parents[1]


def test_it_loads_in_a_worker(project):
    shutil.copy(TESTS / "conftest.py", project.root / "tests")
    shutil.copytree(TESTS / "support", project.root / "tests/support", ignore=shutil.ignore_patterns("__pycache__"))
    project.commit()
    assert project.check("tests/test_work.py").verdicts == {"test_work[a]": "unchanged", "test_work[b]": "unchanged"}
