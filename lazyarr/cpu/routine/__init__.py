"""A routine as one machine function, with its loops and branches inside it."""
