"""warplift as a Lua module, for whole programs that `warplift lua` runs."""
