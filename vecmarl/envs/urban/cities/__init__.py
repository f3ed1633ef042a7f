"""Cities: a user's own, those drawn for each episode, and exact rays through both."""
