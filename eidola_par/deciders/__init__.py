"""Decisions about the whole system. Every rank makes them alike, between two windows."""
