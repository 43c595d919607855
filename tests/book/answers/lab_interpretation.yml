pattern:
  wrong:
    - [Subtract the means, 'return X.T @ scores / len(X) / scores.std()']
    - [Divide by the scores' standard deviation., ' / scores.std()', '']
    - [not by their variance, 'scores.std()', 'scores.var()']
    - [These are correlations, 'scores.std()', 'scores.std() / X.std(axis=0)']
    - [Do not sum, ' / len(X)', '']
    - [Keep the sign, 'return abs(np.cov(X.T, scores)[-1, :-1]) / scores.std()']
    - [each column's covariance, 'return np.linalg.lstsq(X, scores)[0]']
  right:
    - ['return np.cov(X.T, scores)[-1, :-1] / scores.std(ddof=1)']
    - ['return [np.cov(edge, scores)[0, 1] / scores.std() for edge in X.T]']
importance:
  wrong:
    - [changes an array, 'X.copy()', X]
    - [one edge at a time, 'aucs = []', 'aucs, spoiled = [], X.copy()', '        spoiled = X.copy()', '']
    - [Do not replace them, 'rng.permutation(X[:, edge])', '0']
    - [Do not replace them, 'rng.permutation(X[:, edge])', 'rng.normal(size=len(X))']
    - [the same result again, 'rng.permutation', 'np.random.default_rng().permutation']
    - [another seed, 'rng.permutation(X[:, edge])', 'X[::-1, edge]']
    - [one column shuffled, 'spoiled[:, edge] = rng', 'rng']
    - [not the reverse, 'return roc_auc_score(y, model(X)) -', 'return -roc_auc_score(y, model(X)) +']
    - [not the spoiled AUC, 'roc_auc_score(y, model(X)) - ', '']
    - [Keep the sign, 'return roc', 'return abs(roc', 'np.array(aucs)', 'np.array(aucs))']
    - [the intact AUC minus, 'roc_auc_score(y, model(X))', '1']
  right:
    - ['spoiled[:, edge] = rng.permutation(X[:, edge])', 'rng.shuffle(spoiled[:, edge])']
    - ['range(X.shape[1])', 'np.repeat(range(X.shape[1]), 2)', 'np.array(aucs)', 'np.reshape(aucs, (-1, 2)).mean(1)']
credits:
  wrong:
    - [at the end, 'return (x - baseline) * ', 'return ']
    - [not by x., 'return (x - baseline)', 'return x']
    - [Do not sum, 'gradients.mean', 'gradients.sum']
    - [not its start, ' + 0.5', '']
    - [not its end, '+ 0.5', '+ 1']
    - [as `steps` says, 't = (', 'steps = 50; t = (']
    - [over the midpoints, '(torch.arange(steps)[:, None] + 0.5) / steps', 'torch.linspace(0, 1, steps)[:, None]']
    - [over the midpoints, 't = (', 'steps = 1; t = (']
    - [from baseline to x, 'baseline + t * (x - baseline)', 't * x']
    - [one credit for each entry, 'dim=0', 'dim=1', '(x - baseline) * gradients', gradients]
  right:
    - - |
        total = torch.zeros_like(x)
        for step in range(steps):
            point = torch.lerp(baseline, x, (step + 0.5) / steps).requires_grad_()
            model(point).backward()
            total += point.grad
        return total / steps * (x - baseline)
overlap:
  wrong:
    - [ignoring the sign, 'np.abs(one)', one]
    - [ignoring the sign, '-np.abs(one)', '-np.abs(one) if one is first else -one']
    - [largest of both maps, '-np.abs', 'np.abs']
    - [Divide the count by top., ' / top', '']
    - [length of a map, '/ top', '/ len(first)']
    - [size of the union, '/ top', '/ len(largest[0] | largest[1])']
    - [in any order, 'return np.mean(np.argsort(-abs(first))[:top] == np.argsort(-abs(second))[:top])']
    - [Count the positions, 'np.argsort', 'np.sort']
  right:
    - ['return np.isin(np.argsort(first**2)[-top:], np.argsort(second**2)[-top:]).mean()']
