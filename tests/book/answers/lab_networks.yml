adam_step:
  wrong:
    - [The hats depend on t, 'm / (1 - 0.9**t), v / (1 - 0.999**t)', 'm, v']
    - [The hats depend on t, '**t', '']
    - [m without its hat, '), m, v', '), m_hat, v_hat']
    - [square of the gradient, 'gradient**2', 'gradient.abs()']
    - [v is 0.999 v, '0.999 * v + 0.001', '0.99 * v + 0.01']
    - [m is 0.9 m, '0.9 * m + 0.1', '0.1 * m + 0.9']
    - [against the gradient, 'theta - lr', 'theta + lr']
    - [the root of v, '.sqrt()', '']
    - [outside it, ' + 1e-8', '']
    - [outside it, '(v_hat.sqrt() + 1e-8)', '(v_hat + 1e-8).sqrt()']
    - [Step by lr, 'lr * m_hat', '0.1 * m_hat']
  right:
    - ['m = 0.9 * m + 0.1 * gradient', 'm.lerp_(gradient, 0.1)', 'v_hat.sqrt()', 'v_hat**0.5']
    - ['return theta - lr * m_hat / (v_hat.sqrt() + 1e-8)', 'return theta.addcdiv_(m_hat, v_hat.sqrt() + 1e-8, value=-lr)']
train:
  wrong:
    - [Call optimiser.step(), 'optimiser.step()', pass]
    - [Call optimiser.step(), '    optimiser.step()', 'optimiser.step()']
    - [trains on the validation set, 'task.train', 'task.validation']
    - [Shuffle the training subjects, randperm, arange]
    - [Shuffle anew, 'len(task.train.labels))', 'len(task.train.labels), generator=torch.Generator().manual_seed(1))']
    - [exactly once, 'randperm(len(task.train.labels))', 'randint(len(task.train.labels), task.train.labels.shape)']
    - [without a softmax, 'matrices[rows])', 'matrices[rows]).softmax(1)']
    - [labels of the same subjects, 'labels[rows]', 'labels[: len(rows)]']
    - [Create the optimiser once, 'model.train()', 'model.train(); optimiser = torch.optim.Adam(model.parameters(), lr=lr)']
    - [with the given lr, ', lr=lr)', ')']
    - [Use torch.optim.Adam, 'optim.Adam(', 'optim.SGD(']
    - [Use torch.optim.Adam, 'optim.Adam(', 'optim.AdamW(']
    - [Call zero_grad(), 'optimiser.zero_grad()', pass]
    - [Call backward(), '.backward()', '']
    - [Call train(), 'model.train()', pass]
    - [Call eval(), 'model.eval()', pass]
    - [batches of 32, 'split(32)', 'split(64)']
    - [keep the last, 'split(32)', 'split(32)[:-1]']
    - [Leave the test set alone, 'task.validation', 'task.test']
    - [loss of the validation set, 'task.validation', 'task.train']
    - [whole validation set, 'cross_entropy(logits,', 'cross_entropy(logits.softmax(1),']
    - ['after 12 epochs, not 8', 'best >= patience', 'best > patience']
    - ['after 4 epochs, not 8', 'best >= patience', 'best >= patience - 1']
    - [patience=1, 'best >= patience', 'best >= 3']
    - ['after 6 epochs, not 8', 'epoch - best', 'sum(one > min(losses[: i + 1]) for i, one in enumerate(losses))']
    - ['after 12 epochs, not 8', 'epoch - best >= patience', 'epoch >= patience and losses[-patience - 1 :] == sorted(losses[-patience - 1 :])']
    - [no more than `epochs`, 'range(epochs)', 'range(30)']
    - [use copy.deepcopy, 'copy.deepcopy', '']
    - [its best epoch, 'model.load_state_dict(checkpoint)', pass]
    - [when the epochs run out, 'model.load_state_dict(checkpoint)', pass, break, 'model.load_state_dict(checkpoint); break']
    - [one validation loss for each epoch, 'return losses', 'return losses[: best + 1]']
    - [Return the list, 'return losses', 'return model']
  right:
    - ['optimiser.zero_grad()', pass, 'optimiser.step()', 'optimiser.step(); model.zero_grad(set_to_none=False)']
    - ['with torch.no_grad():', 'with torch.enable_grad():', '.item()', '']
    - ['lr=lr)', 'lr=lr, fused=True)', 'copy.deepcopy(model.state_dict())', 'copy.deepcopy(model).state_dict()']
    - - |
        from torch.utils.data import DataLoader, TensorDataset
        batches = DataLoader(TensorDataset(*task.train[:2]), batch_size=32, shuffle=True)
        held_out = DataLoader(TensorDataset(*task.validation[:2]), batch_size=32)
        optimiser, losses, waited = torch.optim.Adam(model.parameters(), lr), [], 0
        while len(losses) < epochs and waited < patience:
            model.train()
            for matrices, labels in batches:
                loss = nn.NLLLoss()(model(matrices).log_softmax(1), labels)
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
            model.eval()
            with torch.inference_mode():
                each = [cross_entropy(model(x), y, reduction="none") for x, y in held_out]
                model(task.train.matrices)  # to watch the training loss too
            losses.append(float(torch.cat(each).mean()))
            waited += 1
            if losses[-1] == min(losses):
                best, waited = {k: v.clone() for k, v in model.state_dict().items()}, 0
        model.load_state_dict(best)
        return losses
average:
  wrong:
    - [Multiply H by it, ' @ H', '']
    - [on the left of H, '(looped / root / root.mT) @ H', 'H @ (looped / root / root.mT)']
    - [Link each region to itself., '(looped / root', '(A / root']
    - [count that link, 'looped.sum(dim=-1, keepdim=True)', 'A.sum(dim=-1, keepdim=True).clamp(min=1)']
    - [not by one degree, 'root.mT', 'root']
    - [not by the degrees, '.sqrt()', '']
    - [Divide each link, ' / root / root.mT', '']
    - [a graph of their own, 'looped = A', 'looped = A[0]']
    - [raised an error, 'A.shape[-1]', '16']
  right:
    - ['(looped / root / root.mT) @ H', 'looped @ (H / root) / root']
    - ['L = A + torch.eye(A.shape[1]); D = torch.diag_embed(L.sum(1) ** -0.5); return D @ L @ D @ H']
attend:
  wrong:
    - [only to itself and its neighbours, '.masked_fill(unlinked, -torch.inf)', '']
    - [still attend to itself, ' + torch.eye(A.shape[-1])', '']
    - [score of -inf, '-torch.inf', '0']
    - [must sum to 1, 'masked_fill(unlinked, -torch.inf).softmax(dim=-1)', 'softmax(dim=-1).masked_fill(unlinked, 0)']
    - [along the rows, 'dim=-1', 'dim=1']
    - [root of the number of features, ' / keys.shape[-1] ** 0.5', '']
    - [root of the number of features, 'keys.shape[-1]', 'keys.shape[1]']
    - [root of the number of features, 'keys.shape[-1]', '8']
    - [the query of region i, 'queries @ keys.mT', 'keys @ queries.mT']
    - [keep its own value, '@ values', '@ values * 0 + values.mean(1, keepdim=True)']
  right:
    - ['-torch.inf', '-1e9']
    - ['w = (queries @ keys.mT / keys.shape[2] ** 0.5).exp() * (A + torch.eye(len(A[0]))); return w / w.sum(2, keepdim=True) @ values']
GraphNetwork:
  wrong:
    - [dim=1, 'mean(dim=1)', 'mean(dim=0)']
    - [dim=1, '.mean(dim=1)', '']
    - [without a softmax, 'mean(dim=1))', 'mean(dim=1)).softmax(1)']
    - [others in the batch, '(matrices > 0.3)', '(matrices.mean(0, keepdim=True) > 0.15)']
    - [How many rounds, 'average(A, H)', H, 'range(3)', 'range(0)']
    - [needs a nonlinearity, ', nn.LayerNorm(32), nn.ReLU()', '', 'range(3)', 'range(1)', '(matrices > 0.3)', '(matrices > 2)']
  right:
    - ['H = update(', 'H = H + update(']
