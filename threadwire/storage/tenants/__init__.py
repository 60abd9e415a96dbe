"""Tenants as wholes: their keys, quotas and usage, and exporting, importing and erasing their data."""
