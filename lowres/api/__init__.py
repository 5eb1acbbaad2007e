"""The verbs of the Python API, a file each with its result. They import torch and pandas only when they need them."""
