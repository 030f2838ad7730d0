"""Reads the text that is on screen."""
