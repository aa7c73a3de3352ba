"""What a reader needs around the notebooks: a slider, and their own copy of the book."""
