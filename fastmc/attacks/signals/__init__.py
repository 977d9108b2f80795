"""The evidence that the detector weighs. `signal.py` has the interface, and each signal has a file of its own."""
