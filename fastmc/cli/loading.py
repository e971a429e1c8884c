"""Loading the libraries for a command."""

import gc
import importlib


def preload(*modules: str) -> None:
    """Import them, and hide their objects from the garbage collector, whose searches slow the start."""
    gc.disable()
    try:
        for module in modules:
            importlib.import_module(module)
    finally:
        gc.freeze()
        gc.enable()
