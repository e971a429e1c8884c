"""The multivariate normal model of incomplete data: maximum likelihood, and data augmentation."""
