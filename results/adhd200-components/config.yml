# EdgeQuad's Table 6.
dataset: adhd200/cc200
name: adhd200
classes: control=0,adhd=1+2+3
recipe: unified
model: edgequad
options:
  - null
  - edge_aspp=false
  - gate=false
  - pooling=mean
  - norm=rms
  - norm=none
  - degree_norm=false
