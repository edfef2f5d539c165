"""From a user's files to one cohort: ids, outcomes, covariates and omics layers."""
