"""The torch engine of urban. It is imported only for that engine, and for a user's `Scenario`."""
