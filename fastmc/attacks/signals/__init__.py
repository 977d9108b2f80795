"""The kinds of evidence that the detector weighs."""
