"""What moves in front of a camera that stands still."""
