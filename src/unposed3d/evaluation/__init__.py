"""Scoring reconstructions on posed cars. docs/quality.md gives the protocol."""
