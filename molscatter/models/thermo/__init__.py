"""Gas-phase thermochemistry from a model: vibrations, heats of formation and reactions."""
