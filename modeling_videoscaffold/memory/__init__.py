"""What is remembered of a video: tracks under one budget."""
