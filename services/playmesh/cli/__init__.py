"""The `playmesh` command: argument parsing and printing."""
