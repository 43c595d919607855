# conda env create -f environment.yml && conda activate edgequad && make train ENV=active
# The lower bounds are those of pyproject.toml, and a test compares the two.
name: edgequad
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pytorch-cpu=2.13
  - chardet>=7.4
  - filelock>=3.12
  - h5py>=3.11
  - jinja2>=3.1.2
  - joblib>=1.4
  - matplotlib-base>=3.8.4
  - networkx>=3.2
  - nibabel>=5.2
  - nilearn>=0.14.1
  - numba>=0.60
  - numpy>=2
  - openpyxl>=3.1
  - pandas>=2.2.2
  - psutil>=5.9
  - pydantic>=2.7
  - pymatreader>=1.0
  - pytorch_geometric>=2.6
  - pyyaml>=6
  - safetensors>=0.4
  - scikit-learn>=1.6
  - scipy>=1.14
  - seaborn>=0.13
  - tabulate>=0.9
  - threadpoolctl>=3.5
  - tqdm>=4.66
  - jupyter-book>=1.0.4,<2
  - jupytext>=1.16
  - papermill>=2.6
  - ipykernel
  - ipywidgets
  - make
  - pip
  - pip:
      - --editable .[dev,lab]  # the package itself, and the few tools that are not listed above
      - mypy==2.5.0  # these two as in constraints.txt, because each release finds other faults
      - ruff==0.17.8
