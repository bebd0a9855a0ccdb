"""The interfaces to a game, their adapters, and a folder for each game that ships."""
