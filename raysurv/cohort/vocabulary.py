"""What portals and people call their columns, the likeliest first. Case and punctuation do not count."""

SAMPLE = ("sample_id", "sample", "geo_accession", "barcode", "bcr_sample_barcode", "samples.submitter_id")
PATIENT = (
    *("patient_id", "patient", "cases.submitter_id", "case_submitter_id", "bcr_patient_barcode", "case_id"),
    *("subject_id", "subject", "participant_id", "participant", "donor_id", "donor", "individual"),
)
ID = (*SAMPLE, *PATIENT, "submitter_id", "id")
SAMPLE_TYPE = ("sample_type", "samples.sample_type", "tissue_type")

TIME = (
    *("os_months", "os_days", "os_years", "os_time", "overall_survival_months", "overall_survival_days"),
    *("overall_survival_years", "overall_survival_time", "time", "survival_time", "survival_months"),
    *("survival_days", "survival_years", "time_months", "time_days", "time_years", "time_to_event", "futime"),
    *(
        "follow_up_time",
        "follow_up_months",
        "follow_up_days",
        "follow_up_years",
        "duration",
        "overall_survival",
    ),
)
TIME_OF_DEATH = ("demographic.days_to_death", "days_to_death", "death_days_to")
TIME_OF_FOLLOW_UP = (
    *("diagnoses.days_to_last_follow_up", "days_to_last_follow_up", "last_contact_days_to"),
    "days_to_last_known_alive",
)
EVENT = (
    *("os_status", "os_event", "overall_survival_status", "os", "event", "vital_status"),
    *("demographic.vital_status", "survival_status", "status", "death", "dead", "died", "deceased", "fustat"),
    *("censored", "censorship", "censor"),
)

_OTHER_ENDPOINTS = tuple(
    endpoint + part
    for endpoint in ("dfs", "pfs", "rfs", "dss", "dfi", "pfi", "dmfs")
    for part in ("", "_time", "_days", "_months", "_years", "_status", "_event")
)
OVERALL_SURVIVAL = (*TIME, *TIME_OF_DEATH, *TIME_OF_FOLLOW_UP, *EVENT)
OUTCOME_COLUMNS = (*OVERALL_SURVIVAL, *_OTHER_ENDPOINTS)
