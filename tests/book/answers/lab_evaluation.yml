auc:
  wrong:
    - [Higher scores mean patient, 'gaps > 0', 'gaps < 0']
    - [A tie counts as half, ' + np.mean(gaps == 0) / 2', '']
    - [A tie counts as half, ' / 2', '']
    - [Divide by the number of pairs, 'np.mean(gaps > 0)', 'np.sum(gaps > 0)']
    - [number of those pairs, 'np.mean(gaps > 0)', 'np.sum(gaps > 0) / len(labels) ** 2']
    - [every patient with every control, 'return np.mean((scores > 0) == labels)']
    - [worse than guessing, 'return np.mean(gaps > 0)', 'return max(np.mean(gaps > 0), np.mean(gaps < 0))']
    - [without `roc_auc_score`, 'return roc_auc_score(labels, scores)']
  right:
    - ['np.mean(gaps > 0) + np.mean(gaps == 0) / 2', '(np.sign(gaps).mean() + 1) / 2']
    - ['return np.mean([(p > c) + (p == c) / 2 for p in scores[labels == 1] for c in scores[labels == 0]])']
fit:
  wrong:
    - [against the gradient, '-=', '+=']
    - [Do not average, 'X.T @ error', 'X.T @ error / len(y)', 'error.sum()', 'error.mean()']
    - [bias's gradient, 'error.sum()', 'error.mean()']
    - [bias must learn, 'error.sum()', '0']
    - [but not b, 'error.sum()', '(error.sum() + penalty * b)']
    - [without a 2, 'penalty * w', '2 * penalty * w']
    - [Add the penalty, ' + penalty * w', '']
    - [add penalty * w, 'penalty * w', '2.0 * w']
    - [use the new w and b, 'X @ w + b', 'X @ w']
    - [With steps=1, 'range(steps)', 'range(2000)']
    - [given learning_rate, 'learning_rate *', '0.01 *']
    - [probability minus the label, '1 / (1 + np.exp(-(X @ w + b)))', 'X @ w + b']
    - [weights and the bias, 'return w, b', 'return w']
  right:
    - ['1 / (1 + np.exp(-(X @ w + b)))', '(1 + np.tanh((X @ w + b) / 2)) / 2']
    - ['error.sum()', '(1 / (1 + np.exp(-(X @ w + b))) - y).sum()']
assign_folds:
  wrong:
    - [Draw from rng alone, 'rng.permutation', 'np.random.default_rng().permutation']
    - [Shuffle the controls, 'rng.permutation', 'np.random.default_rng(0).permutation']
    - [Shuffle the controls, 'rng.permutation', '']
    - [Shuffle the patients, 'rng.permutation', '(np.sort if label else rng.permutation)']
    - [Shuffle the controls, 'rng.permutation', '', 'return folds', 'return rng.permutation(n_folds)[folds]']
    - [With n_folds=3, '% n_folds', '% 5']
    - [the folds are 0 to 4, '% n_folds', '% n_folds + 1']
    - [each label separately, 'return rng.permutation(len(labels)) % n_folds']
    - [each label separately, 'np.arange(len(members)) % n_folds', 'rng.integers(n_folds, size=len(members))']
    - [each label separately, 'np.arange(len(members)) % n_folds', 'np.minimum(np.arange(len(members)) // (len(members) // n_folds), n_folds - 1)']
  right:
    - ['np.arange(len(members)) % n_folds', 'np.arange(len(members)) * n_folds // len(members)']
    - ['return list(np.lexsort([rng.random(len(labels)), labels]).argsort() % n_folds)']
honest_scores:
  wrong:
    - [on shuffled labels is still, 'return leaky_scores(X, y, folds)']
    - [on shuffled labels is still, 'np.abs(weights)', 'np.abs(gaps(X[folds != 0], y[folds != 0]))']
    - [on shuffled labels is still, '@ weights[kept]', '@ gaps(X, y)[kept]', 'np.abs(weights)', 'np.abs(gaps(X[test], y[test]))']
    - [still leak, '@ weights[kept]', '@ gaps(X, y)[kept]']
    - [labels of fold 4, 'np.abs(weights)', 'np.abs(weights if fold < 4 else (3 * weights + gaps(X, y)))']
    - [whatever their sign, 'np.abs(weights)', 'weights']
    - [not the smallest, '-np.abs', 'np.abs']
    - [Keep only the 20, '[:20]', '']
    - [another study, '[:20]', '[:10]']
    - [another study, 'weights[kept]', 'np.sign(weights[kept])']
    - [every fold that is given, 'np.empty', 'np.zeros', 'np.unique(folds)', 'range(5)']
  right:
    - ['np.argsort(-np.abs(weights))[:20]', 'np.argpartition(weights**2, -20)[-20:]']
    - ['X[test][:, kept] @ weights[kept]', '(X[test] - X[~test].mean(0))[:, kept] @ weights[kept] / 20']
interval:
  wrong:
    - [with replacement, 'rng.integers(len(labels), size=(1000, len(labels)))', '[rng.permutation(len(labels)) for _ in range(1000)]']
    - [label and score together, 'scores[rows]', 'scores']
    - [should hold 95%, '0.025, 0.975', '0.05, 0.95']
    - [cut 2.5% off each end, '0.025, 0.975', '0, 1']
    - [ut 2.5% off each end, '0.025, 0.975', '0, 0.95']
    - [should hold 95%, 'np.quantile', 'np.percentile']
    - [lower end first, '0.025, 0.975', '0.975, 0.025']
    - [as many subjects as there are, '1000, len(labels)', '1000, len(labels) // 2']
    - [Draw 1, '1000,', '100,']
    - [Draw from rng alone, 'rng.integers', 'np.random.default_rng().integers']
    - [Draw the samples from rng, 'rng.integers', 'np.random.default_rng(0).integers']
  right:
    - ['rng.integers(len(labels), size=(1000, len(labels)))', '[rng.choice(len(labels), len(labels))[::-1] for _ in range(1000)]']
    - ['rng.integers(len(labels), size=(1000, len(labels)))', 'np.hstack([rng.choice(np.flatnonzero(labels == k), (1000, sum(labels == k))) for k in (0, 1)])']
    - ['np.quantile(', 'tuple(np.sort(', ', [0.025, 0.975])', ')[[25, 974]])']
