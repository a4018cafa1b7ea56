"""From labelled molecules to a `Model`, and to its measured error. Nothing here needs a store."""
