"""The compiled behaviour of ports, switches and eidolons, and the loop that dispatches to them."""
