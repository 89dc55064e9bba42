"""Hugging Face folders: which family each is of, and its vocabularies, languages and tags."""
