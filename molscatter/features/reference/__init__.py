"""Other people's descriptors, and Kymatio's engine, to compare ours with."""
