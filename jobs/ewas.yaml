# Deep Survival EWAS: all 8 arms of J × embedding on CpG islands, and its rivals, over ten 80/20 splits.
#
#   raysurv run jobs/ewas.yaml --out RUN --set cohort.root=FOLDER --set cohort.annotation=TABLE
#
# For a short run, add:
#   --set splits.repeats=4 --set search.max_epochs=40 --set explain.coalitions=1500
seed: 0
cohort:
  # root: the folder of these files
  clinical: clinical.csv
  time_unit: months
  omics: {methylation: methylation.parquet}
  annotation: annotation.csv  # each CpG's island and gene; without one, set space.islands to false
  # gene_sets: a GMT file, for enrichment
splits: {holdout: 0.2, repeats: 10}
space: {preprocess: paper, islands: true, max_features: 20000}
models:
  - model: ewas
    compare: {clusters: [128, 256, 512, 1024], embedding: [16, 32]}
  - {model: ewas, name: ewas_not_pretrained, space: {pretrained: false}}
  - {model: coxph, space: &clusters {reduce: ward, components: 128}}
  - {model: xgb_cox, space: *clusters}
explain: {methods: [kernel_shap, tree_shap, univariate]}  # with controls: backgrounds: [reference, matched]
best: false  # the paper trains each arm for all its epochs, so they need no inner fits
