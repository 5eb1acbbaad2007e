"""The three versions that stored results carry."""

__version__ = "0.1.0"

# The layout of everything in a workspace or an export. Raise it only together with a tested migration.
FORMAT_VERSION = 1

# Raise it with any fix that changes what a run computes. It is part of a run id, so such runs are trained anew.
NUMERICS_VERSION = 1
