"""The paths at which the first release had the commands. They are now in `perfgate.commands`."""
