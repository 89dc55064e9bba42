"""The version. A new one makes each stored memory index its texts again."""

__version__ = "0.3.0"
