"""Finds a translation's faults, by comparing its text with the source's."""
