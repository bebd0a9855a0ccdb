"""The one match, with its openings, opponents and outside engines."""
