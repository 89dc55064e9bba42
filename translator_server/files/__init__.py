"""Files in and out, with their form intact.

Each kind of file has a filter in `kinds/`, which runs over the file twice. The reading pass
collects its text units. Once those are translated, the writing pass splices them into the original.
Both run in a child process. `translation.py` is the place to start reading.
"""
