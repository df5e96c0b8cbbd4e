"""One module for each family of APIs. A handler translates between the wire and the broker."""
