"""What Wardkey knows about records apart from their content: links, labels, duplicates and relationships.

`extraction` reads one resource, and `resolving` then works out what follows from the chart as a whole. Nothing here
touches the database.
"""
