"""Chains that know more than a plan says: terms that follow their columns, and rules that must hold."""
