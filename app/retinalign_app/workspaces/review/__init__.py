"""The Review workspace: all the images of an eye, in one frame."""
