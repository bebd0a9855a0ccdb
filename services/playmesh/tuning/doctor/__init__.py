"""`playmesh doctor`: checks the machine, and says how to mend what it finds."""
