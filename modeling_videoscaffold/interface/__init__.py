"""From remembered frames to the language model's tokens: the connector, the Q-Former, its banks and its experts."""
