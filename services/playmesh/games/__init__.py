"""The shipped games. They import `playmesh.api`, as users' games do."""
