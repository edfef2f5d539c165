# The DeepOmicsSurv paper: seven reducers and five rivals on a 70/30 split, then 80/20 for validation.
#
#   raysurv run jobs/deepomicssurv.yaml --out RUN --set cohort.root=FOLDER
#
# For a short run, on values of any kind and without methylation, add:
#   --set 'space={reduce: pca, components: 16}' --set 'search={trials: 4}' --set splits.repeats=3
#   --set 'cohort.omics={mrna: mrna.parquet, cnv: cnv.parquet}'
#   --set 'models.0.space={}' --set 'models.1.space={}' --set 'models.1.compare.omics=[[]]'
seed: 0
cohort:
  # root: the folder of these files
  clinical: clinical.csv
  time_unit: months
  covariates: [age, sex, race, stage, grade]  # as known at diagnosis; follow-up columns give the outcome away
  omics: {mrna: mrna.parquet, methylation: methylation.parquet, cnv: cnv.parquet}
splits: {holdout: 0.3, inner: 1, inner_holdout: 0.2}
space:
  preprocess: paper
  max_features: 25000
  reduce: autoencoder
  mrna.components: 301
  methylation.components: 229
  cnv.components: 467
models:
  - model: deepomicssurv
    compare: {reduce: [pca, autoencoder, kernel_pca, nmf, svd, mds, pls]}
    space: &grid
      layers: [2, 4, 8]
      width: [16, 32, 64]
      convolutions: [2, 4]
      filters: [16, 32, 64]
      kernel: [3, 5]
      heads: [2, 4]
      l1: [0.001, 0.01, 0.1]
      l2: [0.001, 0.01, 0.1]
      lr: [0.001, 0.01, 0.1]
      dropout: [0.2, 0.4]
  - {model: deepomicssurv, compare: {omics: [[], [mrna], [methylation], [cnv]]}, space: *grid}
  - deepsurv
  - deephit
  - coxph
  - cnn
  - rnn
search: {sampler: grid}
explain: {methods: [kernel_shap], models: [deepomicssurv@omics=none]}
