from perfgate.commands.compare import compare

__all__ = ["compare"]
