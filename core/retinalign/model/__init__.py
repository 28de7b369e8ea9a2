"""What a project is made of, as immutable values: eyes, their images, and the pairs between those."""
