"""Note review: the scanner proposes which passages are sensitive, and a person decides."""
