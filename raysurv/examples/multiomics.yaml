# Simulated data, not real patients: 300 tumours with mRNA, 270 of them with miRNA too.
# The planted risk is age, stage and PATHWAY_01 (GENE001 to GENE020, and inversely miR-1 to miR-5).
seed: 0
cohort:
  clinical: clinical.csv
  id: sample_id
  time: time
  time_unit: months
  event: event
  covariates: [age, stage]
  omics: {mrna: mrna.csv, mirna: mirna.csv}
  gene_sets: pathways.gmt
splits: {outer: 5, inner: 3}
models:
  - model: auto
  - model: autosurv
  - model: deepsurv
search: {sampler: sobol, trials: 16, pretrain_trials: 4, scheduler: halving}
