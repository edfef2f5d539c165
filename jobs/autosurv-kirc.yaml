# AUTOSurv on TCGA kidney clear cell carcinoma, with and without the covariates.
# The data is not in the repository. If it lies elsewhere, set cohort.root and cohort.gene_sets.
seed: 0
cohort:
  root: ../../shared/data/cohorts/tcga-kirc
  clinical: clinical.csv
  id: sample_id
  time: time
  time_unit: months
  event: event
  covariates: [age, sex, race, stage, grade]
  omics:
    mrna: mrna.parquet
    mirna: mirna.parquet
  gene_sets: ../../annotation/ReactomePathways.gmt
splits: {outer: 5, inner: 3}
models:
  - model: autosurv
  - model: autosurv
    name: autosurv_omics_only
    clinical: false
explain: {methods: [deep_shap, univariate], backgrounds: [low_risk]}
search: {sampler: sobol, trials: 64, pretrain_trials: 8, scheduler: halving}
