"""The checks of Lab 2: An honest classifier."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from edgequad_book.checks.verdicts import (
    Attempt,
    call,
    check,
    close,
    compare,
    forbid,
    numbers,
    parts,
    require,
    require_shape,
    require_solved,
)


@check
def auc(attempt: Attempt) -> str:
    forbid(attempt, "roc_auc_score")
    rng = np.random.default_rng(0)
    labels = (rng.random(50) < 0.3).astype(int)
    scores = rng.normal(size=50) + labels
    answer, expected = call(attempt, labels, scores), roc_auc_score(labels, scores)
    require_shape(answer, (), "Return one number.")
    slips = {
        "Higher scores mean patient.": 1 - expected,
        "Divide by the number of pairs.": expected * labels.sum() * (1 - labels).sum(),
    }
    hint = "Compare every patient with every control, and divide by the number of those pairs."
    compare(answer, expected, hint, slips)
    hint = "Scores that are worse than guessing have an AUC below 0.5."
    require(close(call(attempt, labels, -scores), 1 - expected), hint)
    tied = scores.round()
    hint = "A tie counts as half a correct pair."
    require(close(call(attempt, labels, tied), roc_auc_score(labels, tied)), hint)
    return "this is scikit-learn's AUC."


def _optimum(X: np.ndarray, y: np.ndarray, penalty: float, bias: bool = True) -> np.ndarray:
    """Return scikit-learn's weights, followed by its bias if it fits one."""
    model = LogisticRegression(C=1 / penalty, fit_intercept=bias, tol=1e-9, max_iter=1000).fit(X, y)
    return np.append(model.coef_, model.intercept_) if bias else model.coef_[0]


@check
def fit(attempt: Attempt) -> str:
    rng = np.random.default_rng(0)
    y = (np.arange(60) < 15).astype(int)  # few patients, so that the bias matters
    X = rng.normal(size=(60, 4)) + np.outer(y, [1, -1, 0.5, 0])

    def fitted(*settings: float) -> np.ndarray:
        w, b = parts(call(attempt, X, y, *settings), 2, "Return the weights and the bias.")
        require_shape(w, (4,), "Return one weight for each column of X.")
        return np.append(numbers(w), numbers(b))

    first_step = fitted(2.0, 1e-4, 1) / 1e-4
    downhill = np.append(X.T @ (y - 0.5), np.sum(y - 0.5))
    slips = {
        "Step against the gradient, not along it.": -downhill,
        "Sum the gradient over the subjects. Do not average it.": downhill / len(y),
        "Sum the bias's gradient over the subjects too.": downhill / [1, 1, 1, 1, len(y)],
        "The bias must learn too.": downhill * [1, 1, 1, 1, 0],
    }
    hint = (
        "With steps=1, the result should be one step from zero, of the given learning_rate. "
        "The error is the probability minus the label."
    )
    # A bias that is updated after the weights differs a little, and is as good.
    compare(first_step, downhill, hint, slips, tolerance=0.01)

    for penalty in 2.0, 7.0:
        with_ones = np.column_stack([X, np.ones(len(X))])
        slips = {
            "Penalise w, but not b.": _optimum(with_ones, y, penalty, bias=False),
            "The penalty's gradient is penalty * w, without a 2.": _optimum(X, y, 2 * penalty),
            "Add the penalty's gradient.": _optimum(X, y, 1e-9),
        }
        hint = "The first step is right. In the others, use the new w and b, and add penalty * w."
        compare(fitted(penalty), _optimum(X, y, penalty), hint, slips, tolerance=1e-3)
    return "these are scikit-learn's weights."


@check
def assign_folds(attempt: Attempt) -> str:
    for n_subjects, n_folds in (100, 5), (62, 3), (83, 7):
        labels = np.random.default_rng(9).permutation(np.arange(n_subjects) < 23).astype(int)
        one, again, other = (
            numbers(call(attempt, labels, n_folds, np.random.default_rng(seed)))
            for seed in (0, 0, 1)
        )
        require_shape(one, labels.shape, "Return one fold for each subject.")
        hint = f"With n_folds={n_folds}, the folds are 0 to {n_folds - 1}, and each is used."
        require(set(one) == set(range(n_folds)), hint)
        require(
            close(one, again), "Draw from rng alone, so that a seed gives the same folds again."
        )
        for label, group in enumerate(["controls", "patients"]):
            mine, others = one[labels == label], other[labels == label]
            counts = np.bincount(mine.astype(int), minlength=n_folds)
            hint = f"The folds have {counts} {group}. Deal out each label separately, like cards."
            require(np.ptp(counts) <= 1, hint)
            # Who shares a fold must change, and not only the folds' numbers.
            same_company = np.array_equal(mine[:, None] == mine, others[:, None] == others)
            require(not same_company, f"Shuffle the {group} with rng before you deal.")
    return "every fold has its share of patients."


@check
def honest_scores(attempt: Attempt, X: np.ndarray, y: np.ndarray, folds: np.ndarray) -> str:
    scores = numbers(call(attempt, X, y, folds))
    require_shape(scores, y.shape, "Return one score for each subject.")
    rng = np.random.default_rng(0)
    shuffles = [rng.permutation(y) for _ in range(30)]
    by_luck = np.mean([roc_auc_score(one, call(attempt, X, one, folds)) for one in shuffles])
    remedy = "For each fold, choose the edges and their weights from the other folds alone."
    require(by_luck < 0.58, f"The AUC on shuffled labels is still {by_luck:.2f}. {remedy}")

    for labels, split in (y, folds), (shuffles[0], np.arange(len(y)) % 7):
        answer = numbers(call(attempt, X, labels, split))
        for fold in np.unique(split):
            test = split == fold
            flipped = numbers(call(attempt, X, np.where(test, 1 - labels, labels), split))
            hint = f"Changing the labels of fold {fold} changed its own scores, so they still leak."
            require(close(answer[test], flipped[test]), f"{hint} {remedy}")
        for fold in np.unique(split):
            _require_the_same_study(answer, X, labels, split == fold)
    on_true_labels = roc_auc_score(y, scores)
    return f"AUC {on_true_labels:.2f} on true labels, and {by_luck:.2f} on shuffled ones."


def _require_the_same_study(
    scores: np.ndarray, X: np.ndarray, y: np.ndarray, test: np.ndarray
) -> None:
    """Require the colleague's scores for one fold, apart from their scale and their offset."""

    def scored_by(edges: np.ndarray) -> np.ndarray:
        return _standardised(X[test][:, edges] @ gaps[edges])

    gaps = X[~test & (y == 1)].mean(axis=0) - X[~test & (y == 0)].mean(axis=0)
    by_size = np.argsort(np.abs(gaps))
    require(np.ptp(scores[test]) > 0, "Score the subjects of every fold that is given.")
    slips = {
        "Rank the gaps by size, whatever their sign.": scored_by(np.argsort(gaps)[-20:]),
        "Keep the largest gaps, not the smallest.": scored_by(by_size[:20]),
        "Keep only the 20 edges with the largest gaps.": scored_by(by_size),
    }
    hint = (
        "The leak is gone, but this is another study. Weight the 20 edges by their gaps, "
        "in the folds and the labels that are given."
    )
    compare(_standardised(scores[test]), scored_by(by_size[-20:]), hint, slips)


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / values.std()


@check
def interval(attempt: Attempt, own_auc: Attempt) -> str:
    require_solved(1, auc, own_auc)
    rng = np.random.default_rng(1)
    labels = np.arange(60) % 2
    scores = rng.normal(size=60) + labels

    def ends(seed: int) -> np.ndarray:
        answer = call(attempt, labels, scores, np.random.default_rng(seed))
        return numbers(parts(answer, 2, "Return the lower and the upper end."))

    repeats = np.array([ends(seed) for seed in range(8)])
    require(close(ends(0), repeats[0]), "Draw from rng alone, so that a seed repeats its interval.")
    low, high = repeats.mean(axis=0)
    require(not close(low, high), "Draw each sample anew, with replacement, or all are the same.")
    require(low < high, "Return the lower end first.")
    require(np.ptp(repeats, axis=0).any(), "Draw the samples from rng.")

    # A bootstrap sample counts each subject some number of times, and each pair by the product.
    counts = rng.multinomial(60, np.full(60, 1 / 60), size=20_000)
    patients, controls = counts[:, labels == 1], counts[:, labels == 0]
    wins = scores[labels == 1][:, None] > scores[labels == 0]
    aucs = (patients @ wins * controls).sum(axis=1) / patients.sum(axis=1) / controls.sum(axis=1)
    true_low, true_high = np.quantile(aucs, [0.025, 0.975])

    hint = "Draw each subject's label and score together."
    require(abs((low + high) / 2 - 0.5) > 0.05, f"Your interval lies around 0.5. {hint}")
    found = f"Your interval is {low:.2f} to {high:.2f}, not {true_low:.2f} to {true_high:.2f}."
    width = (high - low) / (true_high - true_low)
    require(width < 1.08, f"{found} Draw as many subjects as there are, and cut 2.5% off each end.")
    require(width > 0.92, f"{found} It should hold 95% of the AUCs: cut 2.5% off each end.")
    require(close([low, high], [true_low, true_high], 0.01), f"{found} Cut 2.5% off each end.")
    jitter = np.sqrt(repeats.var(axis=0, ddof=1).mean()) / aucs.std()
    require(jitter < 0.16, "The ends vary too much from seed to seed. Draw 1,000 samples.")
    return f"on {len(labels)} subjects, the interval is {high - low:.2f} wide."
