"""Offline preparation of corpora, vocabularies, statistics and language models."""
