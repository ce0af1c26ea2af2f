from perfgate.commands.options import Options

__all__ = ["Options"]
