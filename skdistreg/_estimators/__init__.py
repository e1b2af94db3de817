"""The scikit-learn contract, once, and a short file for each method."""
