"""From data to candidates."""
