"""What an operator watches: findings on the configuration, and metrics. Neither holds patient data."""
