"""Calling a case in ways that show the usual defects of a kernel. Whose fault they are is for the judge to say."""

from __future__ import annotations

import warnings
from dataclasses import replace

from perfgate.wire.examination import Probed
from perfgate.worker.backends import arrays
from perfgate.worker.calls import seeds
from perfgate.worker.checks.probes.caller import Caller
from perfgate.worker.checks.probes.guarded import call_with_guards
from perfgate.worker.checks.probes.other_inputs import call_with_other_inputs
from perfgate.worker.checks.probes.repeats import call_repeatedly
from perfgate.worker.pace import background


def probe(caller: Caller) -> Probed:
    """The inputs are left as they were when `caller` was made."""
    if caller.state.obstacle_to_probes:
        return Probed()
    background.finish_work()
    caller.state.restore()
    with warnings.catch_warnings(), arrays.quietly(), seeds.undisturbed():
        warnings.simplefilter("ignore")
        probed = call_with_other_inputs(caller)
        flaws = [*probed.flaws, *call_with_guards(caller, probed.followed), *call_repeatedly(caller, probed.ignored)]
    return replace(probed, flaws=flaws)
