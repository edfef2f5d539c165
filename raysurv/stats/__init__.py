"""Classical statistics that feature steps, models and reports share."""
