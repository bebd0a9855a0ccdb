"""`playmesh check-game`: the rules that every game and network must keep."""
