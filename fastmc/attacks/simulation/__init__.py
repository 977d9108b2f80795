"""Simulated attacks, to test detectors on."""
