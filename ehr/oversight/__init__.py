"""What privacy officers, auditors and patients use to check on access: reviews, alerts, reports and erasure."""
