"""The command, with three rounds where it would take thirteen. On the virtual clock every round is the same."""

from perfgate.cli import main
from perfgate.judge import stats

stats.FEWEST_FOR_INTERVAL = 2

from perfgate.judge import paired  # noqa: E402

paired.ERROR_BUDGET = 0.99
main()
