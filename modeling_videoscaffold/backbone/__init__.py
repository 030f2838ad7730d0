"""Runs a stock image-text model on a chat."""
