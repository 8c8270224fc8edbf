"""Wide atomics, memory shared among GPUs, and the driver's registers."""
