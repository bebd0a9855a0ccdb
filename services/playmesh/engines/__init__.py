"""The player as an engine for board programs, on standard input and output."""
