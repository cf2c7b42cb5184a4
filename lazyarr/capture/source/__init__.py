"""What the text of a function says, before anything runs."""
