"""The effects of a write on dependent records, access, invitations and notifications.

Every write passes here, so it holds for the portal, the API and a feed alike. `ehr.metadata.states` has the tables.
"""
