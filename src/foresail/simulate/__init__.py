"""The cluster that replay runs decisions against, and what came of them."""
