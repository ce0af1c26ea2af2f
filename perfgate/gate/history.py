from perfgate.commands.history import History, history

__all__ = ["History", "history"]
