"""Stains in red, green and blue, where three bands leave too little room for the general search."""
