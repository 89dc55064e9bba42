"""The engine for OpenNMT-py's recurrent models."""
