"""Reads data sets: their files, rows, labels and captions."""
