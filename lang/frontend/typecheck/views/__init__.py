"""Views of arrays, and operations on whole views. All of it ends as loops and plain indices."""
