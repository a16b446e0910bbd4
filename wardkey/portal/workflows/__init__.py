"""Pages for reception, clinicians, pharmacy and billing. Each calls a function of `ehr.workflows`."""
