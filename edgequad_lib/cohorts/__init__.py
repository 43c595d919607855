"""Files, ABIDE or the simulator become a ``Cohort``; the audit of a cohort."""
