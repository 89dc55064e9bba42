"""The decoding loop that takes in new sentences at every step."""
