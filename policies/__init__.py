"""Who people are, how they are tied to patients, and the rules that decide what they may do."""
