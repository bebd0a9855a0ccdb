"""The commands that are not services, one module each."""
