dilated:
  wrong:
    - [Do not flip, 'w[a, b]', 'w[2 - a, 2 - b]']
    - [transposed, 'w[a, b]', 'w[b, a]']
    - [does not wrap, '* 4)', '* 4, mode="circular")']
    - [padded with zeros, '* 4)', '* 4, mode="replicate")']
    - [grow with the dilation, 'a * dilation, b * dilation', 'a, b']
    - [Do not average, 'return result', 'return result / 9']
    - [Add up nine, '+=', '=']
    - [keep their size, 'return result', 'return result[:, 1:-1, 1:-1]']
    - [changes an array, 'torch.zeros_like(images)', images]
    - [without `conv2d`, 'return F.conv2d(images[:, None], w[None, None], padding=dilation, dilation=dilation)[:, 0]']
  right:
    - ['return (w.flatten() @ F.unfold(images[:, None], 3, dilation, dilation)).view_as(images)']
normalise:
  wrong:
    - [Make it symmetric, '(refined + refined.mT) / 2', refined]
    - [rows and columns alike, 'roots.mT', roots]
    - [absolute values, 'A.abs()', A]
    - [keep their signs, 'return A', 'return A.abs()']
    - [their square roots, '.sqrt()', '']
    - [from the symmetric matrix, 'A.abs()', 'refined.abs()']
    - [Now divide, ' / roots / roots.mT', '']
    - [Add no links, '/ 2', '/ 2 + torch.eye(N)']
  right:
    - [' / 2', '']
    - ['A / roots / roots.mT', 'A / (roots * roots.mT + 1e-8)']
branch:
  wrong:
    - [V reads a region's own, 'H @ V.T', 'H @ (U).T', 'H @ U.T', 'H @ V.T']
    - [Do not add, ') * (', ') + (']
    - [Row i of the affinity, 'affinity @', 'affinity.mT @']
    - [goes through the affinity, 'affinity @ ', '']
    - [goes through the affinity, '(H @ V.T)', '(affinity @ H @ V.T)']
    - [W_o widens, ' @ W_o', '']
  right:
    - ['return torch.einsum("nid,kd,nij,nje,ke,kf->nif", H, V, affinity, H, U, W_o)']
by_hand:
  wrong:
    - [wrong sign, 'return ', 'return -']
    - [v picks the region's own, 'return torch.eye(N)[14], torch.eye(N)[9], 4']
    - [Which region, ', 4', ', 9']
    - [Which region, 'return torch.eye(N)[4], torch.eye(N)[5], 4']
    - [Which region, 'return torch.ones(N), torch.ones(N), 4']
    - [one entry for each region, 'return 9, 14, 4']
  right:
    - ['return torch.eye(N)[14], torch.eye(N)[9], 5']
    - ['return [-2.0 * (i == 9) for i in range(N)], [-1.0 * (i == 14) for i in range(N)], 4']
auc_without_branch:
  wrong:
    - [Put alpha back, 'model.alpha.fill_(learned)', pass]
    - [Put alpha back, 'fill_(learned)', 'fill_(1)']
    - [not a view, 'model.alpha.item()', 'model.alpha.data']
    - [Set alpha to 0, 'model.alpha.zero_()', pass]
    - [subjects that are given, 'auc(model, subjects)', 'auc(model, task.test)']
    - [with alpha at 0, 'return score', 'return 0.5']
    - [with alpha at 0, 'auc(model, subjects)', 'auc(Network(), subjects)']
    - [no longer be trained, 'model.alpha.zero_()', 'model.alpha.requires_grad_(False).zero_()']
  right:
    - ['import copy; twin = copy.deepcopy(model); twin.alpha.data.zero_(); return auc(twin, subjects)']
