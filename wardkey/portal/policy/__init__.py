"""The organisation's policy: reading it, drafting a change in forms, and approving one."""
