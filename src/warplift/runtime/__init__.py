"""Binds arguments to a lifted kernel, and launches it on a device."""
