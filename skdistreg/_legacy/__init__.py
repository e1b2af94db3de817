"""Code that only stored models of formats 1 and 2 need. No new fit uses it.

Those models' forecasts depend on every constant here.
"""
