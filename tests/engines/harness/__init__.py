"""Runs Graphkeep and the engines, makes tables, and checks what Graphkeep wrote."""
