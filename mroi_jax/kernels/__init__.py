"""Pure array functions. Each is jitted, and works inside a caller's own `jit` and `vmap`."""
