"""Frozen values and units that every other layer shares."""
