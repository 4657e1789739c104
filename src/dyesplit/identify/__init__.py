"""What was found: names, order, colours, matches to a library, and the verdict on trust."""
