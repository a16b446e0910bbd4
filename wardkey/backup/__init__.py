"""Backup and restore: one encrypted file of every table, made online, that restores into either database."""
