"""The run directory. Every file is published whole, by rename, so any process may die at any time."""
