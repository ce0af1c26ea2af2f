from perfgate.commands.update import Update, update_baselines

__all__ = ["Update", "update_baselines"]
