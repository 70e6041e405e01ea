"""Collectives, profiles, flows and traces, all to eidolon programs."""
