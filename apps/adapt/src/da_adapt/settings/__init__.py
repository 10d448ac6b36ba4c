"""What a user can set, and how `--set` reaches it."""
