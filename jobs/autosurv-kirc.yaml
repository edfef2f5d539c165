# AUTOSurv on TCGA kidney clear cell carcinoma, with and without the covariates.
# Give the data's folder:  raysurv run jobs/autosurv-kirc.yaml --out runs/kirc --set cohort.root=/path/to/data
seed: 0
cohort:
  root: .
  clinical: cohorts/tcga-kirc/clinical.csv
  id: sample_id
  time: time
  time_unit: months
  event: event
  covariates: [age, sex, race, stage, grade]
  omics:
    mrna: cohorts/tcga-kirc/mrna.parquet
    mirna: cohorts/tcga-kirc/mirna.parquet
  gene_sets: annotation/ReactomePathways.gmt
splits: {outer: 5, inner: 3}
models:
  - model: autosurv
  - model: autosurv
    name: autosurv_omics_only
    clinical: false
search: {sampler: sobol, trials: 64, pretrain_trials: 8, scheduler: halving}
