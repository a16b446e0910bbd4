"""Backup and restore: one sealed file of every table, made online, which either database can take."""
