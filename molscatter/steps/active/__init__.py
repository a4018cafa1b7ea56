"""Active learning: label what teaches the model most, until a goal or the budget is reached."""
