"""The kernel, on the states that a trained potential gives its atoms."""
