# The Deep Survival EWAS network on TCGA glioma methylation: all 8 arms of J × embedding, without covariates.
# Give the data's folder:  raysurv run jobs/ewas-glioma.yaml --out runs/glioma --set cohort.root=/path/to/data
seed: 0
cohort:
  root: .
  clinical: cohorts/tcga-glioma-methylation/clinical.csv
  id: sample_id
  time: time
  time_unit: months
  event: event
  omics:
    methylation: cohorts/tcga-glioma-methylation/methylation.parquet
splits: {outer: 5, inner: 3}
models:
  - model: ewas
    compare: {clusters: [128, 256, 512, 1024], embedding: [16, 32]}
