"""How large a container: one policy a file, and the rules for limits."""
