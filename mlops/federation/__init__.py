"""What hospitals need to work together on a study, which is a training run or a joint statistic.

One hospital coordinates a study, and the others are its sites. `client` and `server` carry the sites' signed calls.
`studies` keeps the coordinator's state and `participations` a site's, in the same way for both kinds of study.
"""
