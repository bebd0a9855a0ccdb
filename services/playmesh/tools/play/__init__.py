"""`playmesh play`: a person against the network, in the terminal."""
