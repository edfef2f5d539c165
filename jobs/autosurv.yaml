# The AUTOSurv paper: its variants and rivals on one fixed test set, with ten 80/20 resplits of the rest.
#
#   raysurv run jobs/autosurv.yaml --out RUN --set cohort.root=FOLDER
#
# For a short run, on values of any kind and with the default spaces in place of the authors' grids, add:
#   --set space.preprocess=robust --set splits.inner=3 --set 'search={trials: 9, pretrain_trials: 1, max_epochs: 200}'
#   --set 'models.0.pretrain={}' --set 'models.1.pretrain={}' --set 'models.2.pretrain={}' --set 'models.0.space={}'
#   --set 'models.1.space={}' --set 'models.2.space={}' --set 'models.3.space={}' --set 'models.4.space={}'
seed: 0
cohort:
  # root: the folder of these files
  clinical: clinical.csv
  time_unit: months
  covariates: [age, race, stage]
  omics: {mrna: mrna.parquet, mirna: mirna.parquet}
  gene_sets: ReactomePathways.gmt
  complete: true
splits: {holdout: 0.2, inner: 10, inner_holdout: 0.2}
space: {preprocess: paper}
models:
  - model: autosurv
    compare: {integration: [entangled, concatenated], annealing: [true, false]}
    pretrain: &vae
      latent: [8, 16, 32, 64]
      epochs: [800, 1200, 1600, 2000, 2400]
      cycles: [2, 4, 5, 10]
      ratio: [0.3, 0.5, 0.7, 0.9]
      lr: [0.1, 0.05, 0.005, 0.001]
      l2: [0.1, 0.05, 0.005, 0.0005]
    space: &head
      width: [8, 16, 32]
      lr: [0.05, 0.01, 0.0075, 0.005, 0.0025]
      l2: [0.001, 0.00075, 0.0005, 0.00025, 0.0001]
      dropout: [0.1, 0.3, 0.5]
      input_dropout: [0.1, 0.3, 0.5]
      epochs: 500
  - {model: autosurv, compare: {omics: [[mrna], [mirna], []]}, pretrain: *vae, space: *head}
  - {model: surv_omivae, pretrain: *vae, space: *head}
  - {model: cox_pasnet, omics: [mrna], space: {coding_every: 1, lr: [0.001, 0.005], l2: [0.001, 0.01, 0.1]}}
  - {model: salmon, space: *head}
  - {model: coxnet, space: {reduce: eigengenes, alpha: {log: [0.003, 1], points: 31}, l1_ratio: [0.1, 0.5, 1]}}
  - {model: rsf, space: {reduce: eigengenes, min_leaf: [3, 5, 15]}}
  - {model: xgb_cox, space: &trees {reduce: eigengenes, depth: [1, 2, 3], min_child_weight: [1, 5]}}
  - {model: xgb_aft, space: *trees}
explain: {methods: [deep_shap], backgrounds: [low_risk], models: [autosurv]}
search: {sampler: grid, scheduler: none}
