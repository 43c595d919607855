# The same candidates on a second cohort, as confirmation.
dataset: adhd200/aal116
name: adhd200
classes: control=0,adhd=1+2+3
connectivity: tangent
recipe: unified
grids:
  - {model: [logistic, svm]}
  - {model: logistic, options: "standardize=true,C=0.001"}
  - {model: readout, options: standardize=true}
  - {model: edgequad-released, options: "standardize=true,depth=1"}
