"""Errors, outputs, digests, devices, numeric precision and model loading.

Import from the modules themselves: this file stays empty so that `errors` and `outputs` load without PyTorch.
"""
