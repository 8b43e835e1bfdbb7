"""Prices, the size of a request, the budget and the meter."""
