"""Ways of handling missing data, the analysis models, and pooling."""
