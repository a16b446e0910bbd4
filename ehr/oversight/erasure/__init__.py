"""Erasing a patient: request, review, legal hold, destruction, and a certificate that says whether it is final."""
