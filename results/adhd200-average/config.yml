# Early stopping against averaging, on a cohort that had no part in suggesting it.
dataset: adhd200/aal116
name: adhd200
classes: control=0,adhd=1+2+3
recipe: unified
model: [edgequad, bqn, gcn, gin]
grids:
  - {options: select=loss}  # the default
  - {options: select=average, epochs: 50}
