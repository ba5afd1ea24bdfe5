"""One module for each service registry, the protocol that they follow, and what calls them."""
