"""The four workspaces, and what they share."""
