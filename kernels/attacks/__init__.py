"""The passes of the detector, of UMA and of the attack simulator."""
