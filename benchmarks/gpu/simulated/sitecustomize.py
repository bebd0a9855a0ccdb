"""Gives every playmesh process that has this folder on its path the provider `simulated`."""

from playmesh.backends.providers import PROVIDERS, Provider

PROVIDERS["simulated"] = Provider("a simulation", "card:survey", "card:Card")
