"""How kernels are compiled, linked and cached. Nothing here is statistics."""
