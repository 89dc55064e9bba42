"""Decoding step by step, with sentences entering and leaving the batch at any step.

The loop moves sentences between the queue and a runner. A search holds one sentence's state and
chooses its tokens. The runner, which belongs to an engine, only runs the model.
"""
