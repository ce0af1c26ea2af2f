from perfgate.commands.bisect import Bisection, Step, bisect

__all__ = ["Bisection", "Step", "bisect"]
