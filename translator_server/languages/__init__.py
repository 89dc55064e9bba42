"""Language codes, and detecting the language of a text."""
