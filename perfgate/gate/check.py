from perfgate.commands.check import check

__all__ = ["check"]
