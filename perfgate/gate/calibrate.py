from perfgate.commands.calibrate import calibrate

__all__ = ["calibrate"]
