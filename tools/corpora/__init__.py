"""Importers that turn corpora into manifests. Each format is one module with a `read` function."""
