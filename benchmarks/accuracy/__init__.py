"""How well the estimators forecast, beside other libraries."""
