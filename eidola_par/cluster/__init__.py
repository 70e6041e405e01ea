"""Starting ranks, and talking to whoever started them."""
