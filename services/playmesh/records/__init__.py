"""Positions and games, in and out: as text, and as stored facts."""
