# BrainOOD's Table 4, with the paper's largest effects first. The whole model is in
# abide-xu-brainood-released, and like it these rows train in bfloat16.
dataset: abide-xu-aal116
group_column: none  # the papers keep the duplicate scans
name: abide-xu
participants: nilearn_data/ABIDE_pcp/Phenotypic_V1_0b_preprocessed1.csv
classes: control=2,autism=1
protocol: site-holdout
recipe: own
model: brainood-released
options:
  - alignment_weight=0,select=accuracy,precision=bfloat16
  - entropy_weight=0,select=accuracy,precision=bfloat16
  - graph=raw,select=accuracy,precision=bfloat16
  - reconstruction_weight=0,select=accuracy,precision=bfloat16
  - features=raw,select=accuracy,precision=bfloat16
