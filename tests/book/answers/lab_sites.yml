hold_out:
  wrong:
    - [Neither held-out site, '~(validation | test)', '~test']
    - [Neither held-out site, 'validation | test', 'validation & test']
    - [All the other sites, '~(validation | test)', '(sites < min(validation_site, test_site))']
    - [in the order, '), validation, test', '), test, validation']
    - [all of the test site, 'sites == test_site', 'sites == sites.max()']
    - [True and False, '), validation, test', '), validation.nonzero(), test.nonzero()']
  right:
    - ['return [(sites != validation_site) & (sites != test_site), sites.eq(validation_site), sites.eq(test_site)]']
site_risks:
  wrong:
    - [not the sum, '.mean()', '.sum()']
    - [not of the batch, 'losses[sites == site]', '(losses * (sites == site))']
    - [cuts off the gradient, 'torch.stack', 'torch.tensor', '.mean()', '.mean().item()']
    - [Return one tensor, 'torch.stack', '']
    - [site that is present, 'sites.unique()', 'range(sites.max() + 1)']
    - [lowest number first, 'sites.unique()', 'dict.fromkeys(sites.tolist())']
    - [without a softmax, 'cross_entropy(logits', 'cross_entropy(logits.softmax(1)']
    - [its own subjects, 'sites == site', 'sites != site']
  right:
    - ['return torch.stack([cross_entropy(logits[sites == s], labels[sites == s]) for s in sorted(set(sites.tolist()))])']
vrex:
  wrong:
    - [not over sites, 'cross_entropy(logits, labels)', 'site_risks(logits, labels, sites).mean()']
    - [not the standard deviation, '.var()', '.std()']
    - [less one, '.var()', '.var(correction=0)']
    - [Do not subtract, '+ penalty', '- penalty']
    - [add the penalty times, 'penalty * ', '']
    - [variance of the sites' risks, 'site_risks(logits, labels, sites)', 'cross_entropy(logits, labels, reduction="none")']
    - [its gradient is not, '.var()', '.var().item()']
  right:
    - ['return penalty * torch.var(site_risks(logits, labels, sites)) - logits.log_softmax(1)[range(len(labels)), labels].mean()']
choose:
  wrong:
    - [keep the highest AUC, 'max(', 'min(']
    - [validation subjects alone, '], validation)', '], train)']
    - [validation subjects alone, '], validation)', '], sites == 3)']
    - [validation subjects alone, 'return max(penalties), fit(train, max(penalties))']
    - [belongs to another, 'models[best]', 'models[penalties[-1]]']
    - [training set alone, 'models[best]', 'fit(train | validation, best)']
    - [not its position, 'return best,', 'return penalties.index(best),']
    - [the penalty first, 'best, models[best]', 'models[best], best']
  right:
    - ['best = sorted(penalties, key=lambda one: auc(fit(train, one), validation))[-1]; return best, fit(train, best)']
keep:
  wrong:
    - [must be 0 or 1, 'return probabilities']
    - [must be 0 or 1, ' - fixed', '']
    - [Do not round, 'torch.bernoulli(fixed)', 'fixed.round()']
    - ['Return 1, not 0', 'torch.bernoulli(fixed)', '(torch.rand_like(fixed) > fixed).float()']
    - [a coin of its own, 'torch.bernoulli(fixed)', '(torch.rand(()) < fixed).float()']
    - [that entry's probability, 'bernoulli(fixed)', 'bernoulli(0 * fixed + fixed.mean())']
    - [anew in every call, 'bernoulli(fixed)', 'bernoulli(fixed, generator=torch.Generator().manual_seed(0))']
    - [gradient of the probabilities, 'return torch.bernoulli(probabilities)']
    - [gradient of the probabilities, 'return torch.bernoulli(probabilities.detach())']
    - [gradient of the probabilities, 'probabilities - fixed', 'fixed - probabilities']
    - [gradient of the probabilities, '+ (probabilities - fixed)', '* probabilities / fixed']
  right:
    - ['return probabilities + ((torch.rand_like(probabilities) < probabilities).float() - probabilities).detach()']
