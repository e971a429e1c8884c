"""Imputation that is compatible with an analysis (Bartlett, Seaman, White and Carpenter 2015).

A covariate x is drawn from f(a | y, x, z) f(y | x, z) f(x | z), with the outcome y, the other covariates z
and the auxiliary columns a. Each factor's parameters are drawn from its fit to the completed data.
"""
