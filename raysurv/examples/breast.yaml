# Real data: 198 node-negative breast cancers with 76 genes and time to distant metastasis
# (GSE7390; Desmedt et al. 2007), as shipped in scikit-survival.
seed: 0
cohort:
  clinical: clinical.csv
  id: sample_id
  time: time
  time_unit: days
  event: event
  covariates: [age, size, er, grade]
  omics: {mrna: mrna.csv}
splits: {outer: 5, inner: 3}
models:
  - model: auto
  - model: deepsurv
  - model: autosurv
search: {sampler: sobol, trials: 27, pretrain_trials: 4, scheduler: halving}
