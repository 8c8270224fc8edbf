"""Products by four warps, and the registers that warps trade."""
