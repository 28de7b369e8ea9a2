"""Register: two images in, an overlay and a verdict out, with the run shown live."""
