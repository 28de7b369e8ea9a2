"""From files to pixels, and from pixels to the planes that are compared."""
