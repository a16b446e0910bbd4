"""What is known about records apart from their content: links, labels, twins and ties. Pure code.

`extraction` reads one resource; `settling` then works out what follows from the chart as a whole.
"""
