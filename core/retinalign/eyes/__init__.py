"""All the images of one eye: which to register, their common frame, and the pictures made from several."""
