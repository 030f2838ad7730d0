"""From frames to events: the event encoder, segmentation (EES) and consolidation (HEC)."""
