# The MDCADON paper: its variants and rivals as classifiers, over five 70/30 splits of the complete cases.
#
#   raysurv run jobs/mdcadon.yaml --out RUN --set cohort.root=FOLDER
#
# For a short run, on values of any kind and without methylation, add:
#   --set 'space={}' --set search.max_epochs=20 --set splits.inner=2
#   --set 'cohort.omics={mrna: mrna.parquet, mirna: mirna.parquet, cnv: cnv.parquet}'
#   --set 'models.4.compare.omics=[[mrna], [mirna], [cnv]]'
seed: 0
cohort:
  # root: the folder of these files
  clinical: clinical.csv
  time_unit: months
  covariates: [age, race, stage]
  omics: {mrna: mrna.parquet, methylation: methylation.parquet, mirna: mirna.parquet, cnv: cnv.parquet}
  complete: true
splits: {holdout: 0.3, repeats: 5}
space:
  preprocess: paper
  max_features: 50000
  mrna.min_variance: 7
  methylation.min_variance: 0.02
  cnv.min_variance: 0.1
models:
  - {model: mdcadon, space: &paper {lr: 0.01, l2: 0.001, batch_size: 32, dropout: 0.2, epochs: 1000}}
  - {model: mdcadon, space: *paper, compare: {reduce: [none, pca, forest, lasso]}}
  - {model: mdcadon, space: *paper, compare: {fusion: [concatenate]}}
  - {model: mdcadon, space: *paper, compare: {clinical: [false]}}
  - model: mdcadon
    space: *paper
    compare:
      omics: [[mrna], [methylation], [mirna], [cnv],
              [mrna, methylation], [mrna, mirna], [mrna, cnv], [methylation, mirna], [methylation, cnv], [mirna, cnv],
              [mrna, methylation, mirna], [mrna, methylation, cnv], [mrna, mirna, cnv], [methylation, mirna, cnv]]
  - {model: knn, space: {neighbours: 37, reduce: none}}
  - svm
  - random_forest
  - xgb_classifier
  - fnn
  - mogonet
  - mocsc
explain: {methods: [permutation], replace: zero, by: [feature], top: 20, models: [mdcadon]}
