"""The command line: one command a file.

These modules import the heavy layers inside the command, so that `--help` stays quick.
"""
