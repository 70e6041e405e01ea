"""The event calendar, windows and the exchange between ranks. Knows nothing of GPUs."""
