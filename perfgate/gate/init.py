from perfgate.commands.init import Setup, init

__all__ = ["Setup", "init"]
