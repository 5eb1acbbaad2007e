"""Regularization experiments for low-resource machine translation."""
