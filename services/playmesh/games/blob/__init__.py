"""Blob, a form of Oh Hell. One game is one round."""
