"""Work that runs off the thread of the window."""
