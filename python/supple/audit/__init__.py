"""The command `supple audit`: tries operators on each of Supple's devices, and on each installed peer."""
