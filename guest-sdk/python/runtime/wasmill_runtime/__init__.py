"""Runs an operator that is written with the package `wasmill`, behind the bindings that are generated from the WIT."""
