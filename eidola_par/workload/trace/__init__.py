"""Recorded jobs: read them, find what depended on what, and replay them."""
