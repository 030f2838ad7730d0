"""Loads, wraps and describes checkpoints."""
