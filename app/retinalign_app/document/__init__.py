"""The open project and its undo history. No widgets."""
