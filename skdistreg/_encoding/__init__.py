"""Turn tables and targets, as users hold them, into the arrays that networks read."""

from skdistreg._encoding.encoding import Encoding, Rows, fit_encoding

__all__ = ["Encoding", "Rows", "fit_encoding"]
