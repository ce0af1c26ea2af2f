"""For tests of `perfgate compare`."""

from perfgate.model.config import Columns, Layout

LAYOUT = Layout(csv=Columns(["name", "size"], "time (us)"))


def verdicts(result):
    return {case.id: case.verdict for case in result.cases}


def times(result):
    return {case.id: case.metrics["time"].after for case in result.cases if case.metrics}
