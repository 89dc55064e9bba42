"""Reads and matches language codes, and detects the language of a text."""
