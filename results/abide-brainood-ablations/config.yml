# BrainOOD's Table 4.
dataset: abide
group_column: none  # the papers keep the duplicate scans
atlas: harvard48
protocol: site-holdout
model: brainood
recipe: own
options:
  - null
  - features=raw
  - graph=raw
  - entropy_weight=0
  - reconstruction_weight=0
  - alignment_weight=0
