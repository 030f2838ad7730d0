"""Fits the computation to the machine."""
