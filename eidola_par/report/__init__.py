"""Explanations of results. Reads only result files."""
