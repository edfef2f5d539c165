# Simulated data, not real patients: 240 cases and their matched controls, with 600 CpG sites.
# The planted risk is age and the sites cg00001 to cg00020.
seed: 0
cohort:
  clinical: clinical.csv
  id: sample_id
  time: time
  time_unit: months
  event: event
  covariates: [age]
  omics: {methylation: methylation.csv}
  reference: {column: group, values: [control]}
  match: pair
splits: {outer: 5, inner: 3}
models:
  - model: auto
  - model: ewas
    compare: {clusters: [64, 128], embedding: [16, 32]}
