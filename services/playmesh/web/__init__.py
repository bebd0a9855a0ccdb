"""The page in the browser: a run, live; play against it; and its games."""
