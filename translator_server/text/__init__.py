"""Pure functions on text, independent of any model."""
