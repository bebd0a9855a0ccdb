"""Asking a trained network about positions."""
