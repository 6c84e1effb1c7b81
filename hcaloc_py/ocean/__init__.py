"""Normal modes and the pressure field that they make."""
