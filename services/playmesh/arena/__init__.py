"""The arena: measures new versions against fixed opponents and earlier versions."""
