"""GitHub: the event, the API client, the one comment, and the logic of the action."""
