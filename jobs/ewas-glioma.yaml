# The Deep Survival EWAS network on TCGA glioma methylation: all 8 arms of J × embedding, without covariates.
# The data is not in the repository. If it lies elsewhere, set cohort.root.
seed: 0
cohort:
  root: ../../shared/data/cohorts/tcga-glioma-methylation
  clinical: clinical.csv
  id: sample_id
  time: time
  time_unit: months
  event: event
  omics:
    methylation: methylation.parquet
splits: {outer: 5, inner: 3}
models:
  - model: ewas
    compare: {clusters: [128, 256, 512, 1024], embedding: [16, 32]}
