"""The demo: a synthetic hospital in a home of its own.

`synthetic` invents the patients, `building` stores them with a month of history, and `live` plays the systems around
the hospital while it is served.
"""
