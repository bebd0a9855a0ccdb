"""The methods, with their targets, losses, optimiser and replay window. No files, and no service."""
