"""Decodes whatever users call a video into upright pictures with real times."""
