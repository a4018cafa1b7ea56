"""Prefect flows and recipes."""
