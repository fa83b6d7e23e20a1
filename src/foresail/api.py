"""The typed Python API: the functions behind the commands, and the values they take and return."""
