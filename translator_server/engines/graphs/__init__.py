"""The engine that runs the stepwise loop as CUDA graphs, and the writer of the files it opens."""
