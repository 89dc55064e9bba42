"""Subtitles. A filter reads the lines of cues, and `passages` translates them by sentences."""
