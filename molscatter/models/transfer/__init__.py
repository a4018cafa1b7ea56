"""The kernel, on the invariants that a trained potential gives its atoms."""
