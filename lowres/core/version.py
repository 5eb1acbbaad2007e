"""The three versions that stored results carry."""

__version__ = "0.2.0"

# The layout of everything in a workspace or an export. Raise it only together with a tested migration.
FORMAT_VERSION = 1

# Part of every run id, so raising it orphans every record. A fix for some runs gets a setting and a first value.
NUMERICS_VERSION = 1
