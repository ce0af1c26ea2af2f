"""The command with two rounds, and no profiles. On the virtual clock every round is the same."""

from perfgate.cli import main
from perfgate.judge import stats

stats.FEWEST_FOR_INTERVAL = 2

from perfgate.judge import paired  # noqa: E402
from perfgate.measure import rounds  # noqa: E402

paired.ERROR_BUDGET = 1000.0
rounds.needs_profile = lambda trial: False
main()
