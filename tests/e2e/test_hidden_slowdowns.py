"""A check with every shortcut finds whatever one with none finds."""

import os
import random

import pytest

from support.hiding_places import Library
from support.levels import sampled

IN_A_THREAD = (293, 332)  # seeds at which a cached function has another thread do its work


def slower(run):
    return {name for name, verdict in run.verdicts.items() if verdict == "slower"}


SEEDS = sorted({*range(int(os.environ.get("PERFGATE_TEST_SEEDS", 6))), *IN_A_THREAD})


@pytest.mark.parametrize("seed", sampled(SEEDS, core=[0, *IN_A_THREAD]))
def test_no_shortcut_hides_a_slowdown(empty, tmp_path, seed):
    draw = random.Random(seed)
    library = Library(empty, draw)
    library.edit_harmlessly()
    assert empty.check().status == 0  # which fills the caches, and leaves the records
    if draw.random() < 0.3:
        empty.commit()
    else:
        empty.git("checkout", ".")
    if draw.random() < 0.5:
        library.edit_harmlessly()
    library.slow_down()
    with_all = empty.check()

    empty.env |= {"XDG_CACHE_HOME": str(tmp_path / "empty"), "PYTEST_PLUGINS": "fake_meter,no_preloading"}
    with_none = empty.check("--all")
    print(f"hidden in: {library.places[library.slowed]}; cases run: {len(with_all.cases)} of {len(with_none.cases)}")
    assert slower(with_all) == slower(with_none) == library.affected
    assert with_all.status == with_none.status == 1
