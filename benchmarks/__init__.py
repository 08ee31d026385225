"""Supple measured against its peers, and the models that it is measured on."""
