"""Replays a project's commits, and cheats that are injected into them, through tickoff.

No module here uses tickoff's rules, so that a gap in those rules cannot hide in the measurement.
"""
