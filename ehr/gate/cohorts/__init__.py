"""Reading all consenting patients for research. The members are logged together, in the organisation's chain."""
