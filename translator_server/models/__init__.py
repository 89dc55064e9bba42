"""A served model: its life cycle, its queue, and the way from text to tokens and back."""
