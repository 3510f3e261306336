"""Converting the columns of a raw table to numbers, categories or text."""
