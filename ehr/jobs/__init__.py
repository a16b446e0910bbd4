"""Background work. The database row is the job; a Celery message only says which row to look at.

`kinds` registers job functions, `queue` enqueues jobs, `attempts` runs them, and `sweeper` recovers lost ones.
"""
