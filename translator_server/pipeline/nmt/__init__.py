"""Translation by an encoder-decoder model, which reads and writes tokens."""
