# The comparison of Cox-nnet, DeepSurv and AECOX on genes alone, over five balanced 60/20/20 splits.
#
#   raysurv run jobs/cox-nnet.yaml --out RUN --set cohort.root=FOLDER
#
# For a short run, on values of any kind, add:
#   --set space.preprocess=robust --set 'search={trials: 12, max_epochs: 200}'
seed: 0
cohort:
  # root: the folder of these files
  clinical: clinical.csv
  time_unit: months
  omics: {mrna: mrna.parquet}
  complete: true
splits: {holdout: 0.2, repeats: 5, inner: 1, inner_holdout: 0.25, balance: [sex, stage], shuffles: 1000}
space: {preprocess: paper, max_features: 25000}
models:
  - model: cox_nnet
  - model: deepsurv
    space: {activation: [relu, selu], momentum: {uniform: [0.8, 0.95]}, lr_decay: {uniform: [0, 0.001]}}
  - model: aecox
    space: {layers: [0, 2, 4, 6, 8]}
  - {model: coxnet, space: &top {reduce: univariate, components: 100}}
  - {model: rsf, space: *top}
  - {model: survival_svm, space: *top}
search: {sampler: sobol, trials: 100, scheduler: none}
