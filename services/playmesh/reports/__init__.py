"""Views of a run for people: `status`, `report` and `compare`."""
