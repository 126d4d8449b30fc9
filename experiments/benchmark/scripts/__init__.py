"""What a user of the peers would write. Each runs as a process of its own."""
