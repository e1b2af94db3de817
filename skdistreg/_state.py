"""How estimators are pickled."""


class PickleMixin:
    """Pickle an estimator as plain values."""
