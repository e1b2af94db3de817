"""scikit-learn regressors that predict whole conditional distributions."""
