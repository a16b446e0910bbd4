"""Copies that leave the hospital: bulk exports, and tracing a leaked copy to its recipient."""
