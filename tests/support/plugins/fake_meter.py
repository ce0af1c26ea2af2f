"""A meter that reads a scratch project's virtual clock, in place of the wall clock. Workers load it as a plugin."""

import sys


def pytest_perfgate_meter(name):
    from perfgate.worker.meters.wall import WallMeter

    clock = sys.modules.get("clock") or sys.modules.get("kernel.clock")
    return WallMeter(clock=lambda: clock.now) if name == "wall" and getattr(clock, "now", 0) else None
