"""The messages of the control bus, grouped by who answers them."""
