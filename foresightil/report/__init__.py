"""One HTML page that shows whether to trust a bundle."""
