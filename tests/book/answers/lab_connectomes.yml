region_signals:
  wrong:
    - [not the sum, 'member / member.sum(axis=0)', member]
    - [differ in size, 'member.sum(axis=0)', '(len(labels) / member.shape[1])']
    - [not the median, 'return np.stack([np.median(voxels[:, labels == r], 1) for r in range(labels.max() + 1)], 1)']
    - [a row for each volume, 'return np.stack([voxels[:, labels == r].mean(1) for r in np.unique(labels)])']
    - [a column for each region, 'return np.stack([voxels[:, labels == r].mean(1) for r in range(labels.max())], 1)']
    - [order of their numbers, 'return np.stack([voxels[:, labels == r].mean(1) for r in dict.fromkeys(labels)], 1)']
    - [returns nothing, 'return voxels', 'result = voxels']
  right:
    - ['return np.stack([voxels[:, labels == r].mean(1) for r in np.unique(labels)], 1)']
    - ['return np.array([np.bincount(labels, row) / np.bincount(labels) for row in voxels], np.float32)']
connectome:
  wrong:
    - [without `corrcoef`, 'return np.corrcoef(signals.T)']
    - [not the volumes, 'Z.T @ Z', 'Z @ Z.T']
    - [covariances, ' / signals.std(axis=0)', '']
    - [Subtract each column's mean, ' - signals.mean(axis=0)', '']
    - [cosines, 'Z = signals / np.linalg.norm(signals, axis=0); return Z.T @ Z']
    - [number of volumes, ' / len(Z)', '']
    - [by T too, 'len(Z)', '(len(Z) - 1)']
    - [divides by T - 1, 'std(axis=0)', 'std(axis=0, ddof=1)']
    - [its own mean, 'std(axis=0)', 'std()']
    - [changes an array, 'Z = (', 'signals -= signals.mean(axis=0); Z = (']
  right:
    - ['std(axis=0)', 'std(axis=0, ddof=1)', 'len(Z)', '(len(Z) - 1)']
    - ['Z = signals - signals.mean(0); S = Z.T @ Z; d = np.sqrt(np.diag(S)); return S / np.outer(d, d)']
clean:
  wrong:
    - [Include a constant, 'np.ones(len(motion)), ', '']
    - [not the slopes, 'signals - M @ ', '']
    - [the fitted part, 'signals - ', '']
    - [but not the motion, 'return signals - signals.mean(0)']
    - [Remove the constant too, 'return signals - ', 'return signals + signals.mean(0) - ']
    - [together, 'Z = signals - signals.mean(0); return Z - np.outer(motion, motion @ Z) / (motion @ motion)']
    - [subtract that fit, 'return 0 * signals']
  right:
    - ['np.linalg.lstsq(M, signals)[0]', 'np.linalg.inv(M.T @ M) @ M.T @ signals']
    - ['m, Z = motion - motion.mean(), signals - signals.mean(0); return Z - np.outer(m, m @ Z) / (m @ m)']
partial_correlation:
  wrong:
    - [the plain correlation, 'left_over.T', 'pair.T']
    - [Include a constant, 'np.ones(len(signals)), ', '']
    - [region j too, 'left_over.T', 'left_over[:, 0], pair[:, 1]']
    - [the covariance, 'np.corrcoef', 'np.cov']
    - [sign is wrong, 'return ', 'return -']
    - [one number, '[0, 1]', '']
    - [except i and j, 'np.delete(signals, [i, j], axis=1)', 'np.delete(np.delete(signals, i, 1), j, 1)']
  right:
    - ['np.linalg.lstsq(others, pair)[0]', 'np.linalg.pinv(others) @ pair']
    - ['np.corrcoef(left_over.T)[0, 1]', 'float(connectome(left_over)[1, 0])']
identify:
  wrong:
    - [each row of second, 'axis=1', 'axis=0']
    - [not the lowest, argmax, argmin]
    - [not its correlation, argmax, max]
    - [Keep the sign, 'similarity.argmax', 'abs(similarity).argmax']
    - [covariances, corrcoef, cov]
    - [not by the dot product, 'return (second @ first.T).argmax(1)']
    - [not by distance, 'return np.linalg.norm(second[:, None] - first, axis=2).argmin(1)']
    - [cosines, 'return (second @ first.T / np.linalg.norm(first, axis=1)).argmax(1)']
    - [every row of first, 'return np.arange(len(second))']
  right:
    - ['return [int(np.argmax([np.corrcoef(row, one)[0, 1] for one in first])) for row in second]']
    - ['return connectome(np.vstack([first, second]).T)[: len(first), len(first) :].argmax(0)']
