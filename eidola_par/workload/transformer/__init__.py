"""Training and inference steps of a transformer, from its dimensions."""
