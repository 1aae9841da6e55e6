"""Helpers for the Discrete-Log Clock notebooks. Import from the modules; nothing loads here."""
