"""Background work. The database row is the job; a Celery message only says which row to look at.

`kinds` names the work, `queue` asks for it, `attempts` does it, and `sweeper` makes up for whatever got lost.
"""
